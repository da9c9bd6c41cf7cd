"""Results, stores and checkpoints that were damaged, edited or saved again."""

import json
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import STAG

import tremble as tr
from tremble import disk
from tremble.rules import BestOfTwo

RULE, SETTINGS = BestOfTwo(0.1), {"steps": 50, "runs": 3, "seed": 1}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sweep(game=STAG):
    return tr.sweep(game, RULE, {"exploration": [0.1, 0.2]}, store="cells", **SETTINGS)


def resume():
    return tr.simulate(STAG, RULE, checkpoint="run.npz", **SETTINGS)


def with_format(document, version):
    rest = {key: value for key, value in document.items() if key != "format_version"}
    return rest if version is None else rest | {"format_version": version}


def edit_json(path, version):
    Path(path).write_text(json.dumps(with_format(json.loads(Path(path).read_text()), version)))


def edit_checkpoint(**changes):
    with np.load("run.npz") as stored:
        contents = dict(stored)
    np.savez("run.npz", **contents | {name: change(contents[name]) for name, change in changes.items()})


@pytest.mark.parametrize(
    ("version", "message"),
    [(2, "Upgrade Tremble"), (0, "No Tremble writes format_version 0"), (None, "no format_version")],
)
def test_only_a_higher_format_asks_for_an_upgrade(version, message):
    runs = resume()
    edit_checkpoint(header=lambda text: json.dumps(with_format(json.loads(str(text)), version)))
    runs.attrs = with_format(runs.attrs, version)
    tr.save_results(runs, "runs.nc")
    sweep()
    edit_json("cells/sweep.json", version)
    tr.Agent(RULE, 2).save("agent.json")
    edit_json("agent.json", version)
    readers = [resume, sweep, lambda: tr.load_results("runs.nc"), lambda: tr.Agent.load("agent.json")]
    if version is not None:
        Path("study.toml").write_text(f'format_version = {version}\n[game]\nname = "stag-hunt"')
        readers.append(lambda: tr.Scenario.load("study.toml"))
    for read in readers:
        with pytest.raises(tr.TrembleError, match=message) as raised:
            read()
        assert ("Upgrade" in str(raised.value)) == (version == 2)


def test_one_changed_bit_in_results_is_noticed():
    runs = tr.simulate(STAG, RULE, **SETTINGS)
    tr.save_results(runs, "runs.nc")
    content = bytearray(Path("runs.nc").read_bytes())
    content[content.index(runs["mean_welfare"].values.tobytes()) + 6] ^= 1
    Path("runs.nc").write_bytes(content)
    with pytest.raises(tr.TrembleError, match="damaged"):
        tr.load_results("runs.nc")


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_results_that_xarray_saved_again(engine):
    swept = tr.sweep(STAG, RULE, {"noise": [None, "uniform:1"]}, **SETTINGS)
    tr.save_results(swept, "sweep.nc")
    xr.load_dataset("sweep.nc").isel(run=[0, 2]).to_netcdf("part.nc", engine=engine)
    tr.save_results(tr.load_results("part.nc"), "part.nc")
    assert tr.load_results("part.nc").identical(swept.isel(run=[0, 2]))


def test_results_that_lost_an_attribute_or_cannot_be_written():
    runs = tr.simulate(STAG, RULE, **SETTINGS)
    del runs.attrs["notes"]
    tr.save_results(runs, "runs.nc")
    with pytest.raises(tr.TrembleError, match="without the attributes notes"):
        tr.load_results("runs.nc")
    with pytest.raises(tr.TrembleError, match=r"Cannot write runs.nc as NetCDF"):
        tr.save_results(runs.assign_attrs(mine=None), "runs.nc")


def test_stray_files_in_a_store_are_passed_over():
    swept = sweep()
    for name in (".DS_Store", "._cell-000000.nc", "cell-000001 (conflicted copy).nc", "sweep (1).json"):
        Path("cells", name).write_bytes(b"\0\1")
    assert sweep().identical(swept) and tr.load_results("cells").identical(swept)


@pytest.mark.parametrize(
    "change",
    [
        lambda cell: tr.load_results("cells/cell-000000.nc"),
        lambda cell: cell.isel(run=[0]),
        lambda cell: cell.isel(step=slice(10)),
        lambda cell: cell.drop_vars("welfare"),
        lambda cell: cell.transpose(),
    ],
)
def test_a_cell_that_was_replaced_or_cut_down_is_not_taken_for_the_whole(change):
    swept, path = sweep(), Path("cells/cell-000001.nc")
    tr.save_results(change(tr.load_results(path)), path)
    with pytest.raises(tr.TrembleError, match=r"cell-000001.nc does not hold.*Delete it"):
        sweep()
    path.unlink()
    assert sweep().identical(swept)


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": 1}', '{"format_version": 1, "settings": {}}'])
def test_a_damaged_record_of_a_sweep(text):
    sweep()
    Path("cells/sweep.json").write_text(text)
    with pytest.raises(tr.TrembleError, match=r"sweep.json: This record of a sweep is damaged"):
        sweep()


def test_a_store_notices_an_edited_black_box():
    def game(source, folder):
        Path(folder).mkdir()
        Path(folder, "plant.py").write_text(f"def plant(profile):\n    return {source}\n")
        return tr.games.BlackBox(tr.load_plugins(f"{folder}/plant.py")["plant"], [2, 2])

    assert sweep(game("profile[0]", "first")).identical(sweep(game("profile[0]", "same")))
    with pytest.raises(tr.TrembleError, match=r"code.black box"):
        sweep(game("profile[1]", "edited"))


def test_a_checkpoint_notices_a_change_to_any_function_of_one_name():
    def run(first):
        game = tr.games.Congestion([0, 1], [first, lambda load: 2 * load], players=2)
        return tr.simulate(game, RULE, checkpoint="run.npz", **SETTINGS)

    run(lambda load: load)
    with pytest.raises(tr.TrembleError, match=r"code.<lambda>"):
        run(lambda load: 3 * load)


@pytest.mark.parametrize(
    "changes",
    [
        {"header": lambda text: "{"},
        {"header": lambda text: "7"},
        {"header": lambda text: '{"format_version": 1}'},
        {"welfare": lambda array: array[:1]},
        {"played": lambda array: array[:2]},
    ],
)
def test_an_edited_checkpoint_is_refused(changes):
    resume()
    edit_checkpoint(**changes)
    with pytest.raises(tr.TrembleError, match="not a whole checkpoint"):
        resume()


def test_resuming_clears_what_a_killed_writer_left():
    runs = resume()
    leftover = shutil.copy("run.npz", ".run.npz.partial-0123456789ab.npz")
    assert resume().identical(runs) and not os.path.exists(leftover)


def test_a_file_system_that_cannot_sync_folders(monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(22, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    disk.write_text("note.txt", "kept")
    assert disk.read_text("note.txt") == "kept"


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs a path for a pipe")
def test_a_pipe_is_held_to_the_limit_on_text():
    reader, writer = os.pipe()
    os.write(writer, b"x" * 100)
    os.close(writer)
    with open(reader), pytest.raises(tr.TooLargeError):
        disk.read_text(f"/dev/fd/{reader}", most_bytes=10)

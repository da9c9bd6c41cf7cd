"""Files of each released format, which must open for ever. Never write them again."""

import shutil

import pytest
from support import DATA

import tremble as tr

STORED = DATA / "format-1"
FIRST_CELL = [[[0.94, 0.02], [0.02, 0.02]], [[0.0, 0.04], [0.04, 0.92]]]
CELLS = [FIRST_CELL, [[[0.16, 0.12], [0.26, 0.46]], [[0.0, 0.06], [0.24, 0.7]]]]


def test_results():
    results = tr.load_results(STORED / "results.nc")
    assert results["occupancy"].values.tolist() == FIRST_CELL
    assert (results.attrs["game"], results.attrs["seed"], len(results)) == ("stag-hunt", 1, 10)


def test_a_sweep():
    swept = tr.load_results(STORED / "sweep.nc")
    assert swept["exploration"].values.tolist() == [0.1, 0.3]
    assert swept["occupancy"].values.tolist() == CELLS


@pytest.fixture
def later_release(monkeypatch):
    for module in ("engine.dataset", "engine.identity", "studies.sweeps"):
        monkeypatch.setattr(f"tremble.{module}.__version__", "99.0")


def resume(store):
    game, rule, over = tr.load_game("stag-hunt"), tr.rules.BestOfTwo(0.1), {"exploration": [0.1, 0.3]}
    return tr.sweep(game, rule, over, 50, 2, 1, store=store, record="summary")


def test_a_sweeps_store(tmp_path, monkeypatch, later_release):
    monkeypatch.setattr("tremble.studies.workers.run_plan", None)
    store = shutil.copytree(STORED / "store", tmp_path / "store")
    assert resume(store)["occupancy"].values.tolist() == CELLS
    assert tr.load_results(store).identical(tr.load_results(STORED / "sweep.nc"))


def test_an_unfinished_store_opens_but_takes_no_cells_from_a_later_release(tmp_path, later_release):
    store = shutil.copytree(STORED / "store", tmp_path / "store")
    (store / "cell-000001.nc").unlink()
    with pytest.raises(tr.TrembleError, match=r"Tremble 0\.1\.0 began it, and this is 99\.0.*load_results"):
        resume(store)
    with pytest.warns(tr.TrembleWarning, match="no cell-000001.nc"):
        assert tr.load_results(store)["occupancy"].values[0].tolist() == FIRST_CELL


def test_a_checkpoint_names_the_release_that_can_resume_it(tmp_path, later_release):
    path = shutil.copy(STORED / "run.checkpoint", tmp_path / "run.checkpoint")
    with pytest.raises(tr.TrembleError, match=r"Tremble 0\.1\.0 began it, and this is 99\.0"):
        tr.simulate(
            tr.load_game("stag-hunt"), tr.rules.BestOfTwo(0.1), 50, 2, record="summary", checkpoint=path
        )
    assert path.read_bytes() == (STORED / "run.checkpoint").read_bytes()


def test_a_scenario():
    results = tr.Scenario.load(STORED / "scenario.toml").simulate(runs=1)
    assert (results.attrs["steps"], results.attrs["burn_in"], results.sizes["player"]) == (
        20_000,
        19_000,
        100,
    )


def test_an_agent_carries_on_as_it_would_have():
    agent, played = tr.Agent.load(STORED / "agent.json"), ""
    for _ in range(40):
        played += str(agent.ask_index())
        agent.tell(float(agent.ask() == "high"))
    assert played == "1011110111111111111111111000000000000011"


def test_a_scenario_that_lists_its_appliances():
    game = tr.load_game(STORED / "demand-response.toml")
    # Both start at 06:00, for loads of 4.5 and 7.25. The slope is the mean price over the mean load.
    early, late = 0.2 + 4.5 * 0.25 / (11.75 / 4), 0.3 + 7.25 * 0.25 / (11.75 / 4)
    assert game.payoff(["06:00"] * 2) == pytest.approx([-1.5 * early - 0.25 * late, -3 * early - 7 * late])

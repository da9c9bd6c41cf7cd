"""Replacing a file on systems other than this one, whose calls are mocked."""

import os
import sys
from types import SimpleNamespace

import pytest

import tremble as tr
from tremble import disk


@pytest.fixture
def readers(monkeypatch):
    """As on Windows, where ``os.replace`` fails while the list's next entry is true."""
    reading, replace = [], os.replace

    def unless_read(source, target):
        if reading and reading.pop(0):
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "replace", unless_read)
    return reading


def test_on_windows_a_write_waits_for_a_reader(tmp_path, readers):
    readers += [True] * 3
    disk.write_text(tmp_path / "note.txt", "new")
    assert (tmp_path / "note.txt").read_text() == "new" and not readers


def test_on_windows_a_file_that_stays_open_is_left_intact(tmp_path, readers, monkeypatch):
    monkeypatch.setattr(disk, "_SECONDS_FOR_READERS", -1)
    disk.write_text(tmp_path / "note.txt", "old")
    readers.append(True)
    with pytest.raises(tr.TrembleError, match="another program keeps it open"):
        disk.write_text(tmp_path / "note.txt", "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_on_windows_runs_go_on_while_their_checkpoint_stays_open(tmp_path, readers, monkeypatch):
    monkeypatch.setattr(disk, "_SECONDS_FOR_READERS", -1)
    job = tr.load_game("stag-hunt"), "best-of-two", 5, 2, 1
    readers.append(True)
    with pytest.warns(tr.TrembleWarning, match="keeps it open.*The runs go on"):
        runs = tr.simulate(*job, checkpoint=tmp_path / "runs", checkpoint_seconds=0)
    assert runs.identical(tr.simulate(*job)) and runs.identical(tr.load_results(tmp_path / "runs"))


@pytest.mark.parametrize("supported", [True, False])
def test_on_a_mac_the_file_and_then_its_name_are_flushed_from_the_drive(tmp_path, monkeypatch, supported):
    target, calls = tmp_path / "note.txt", []

    def fcntl(descriptor, command):
        if not supported:
            raise OSError(45, "Operation not supported")
        calls.append((command, target.exists()))

    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC="full"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append(("plain", target.exists())))
    disk.write_text(target, "kept")
    how = "full" if supported else "plain"
    assert calls == [(how, False), (how, True)] and target.read_text() == "kept"

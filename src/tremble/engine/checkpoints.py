"""A simulation's whole state in a file, stored run by run so that it resumes on any number of threads."""

import json
import os
import zipfile
import zlib
from typing import Any

import numpy as np

from tremble.disk import FilePath, check_writable, reading, remove_leftovers, replacing
from tremble.engine.batch import Batch, by_run
from tremble.engine.identity import identity_of, require_same, require_same_version
from tremble.engine.plan import Plan
from tremble.engine.recording import Arrays
from tremble.errors import TrembleError, unknown_format
from tremble.version import __version__

FORMAT_VERSION = 1
#: What the zip, NumPy and JSON readers raise between them.
_DAMAGE = zipfile.BadZipFile, zlib.error, ValueError, KeyError, TypeError, EOFError, RuntimeError


def _damaged() -> TrembleError:
    return TrembleError("This is not a whole checkpoint. It is left as it is: move it away to start afresh.")


def saved_header(path: FilePath) -> dict[str, Any] | None:
    """The step and settings in a checkpoint that this version can resume, or None if there is no file yet."""
    check_writable(path)
    if not os.path.exists(path):
        return None
    with reading(path):
        text = str(_read(path, "header")["header"])
        try:
            header = dict(json.loads(text))
        except _DAMAGE:
            raise _damaged() from None
        if header.get("format_version") != FORMAT_VERSION:
            raise unknown_format(header.get("format_version"), FORMAT_VERSION)
        if not header.keys() >= {"tremble_version", "step", "identity"}:
            raise _damaged()
    require_same_version(header["tremble_version"], path)
    return header


def _read(path: FilePath, *names: str) -> Arrays:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as stored:
            return {name: stored[name] for name in names}
    except _DAMAGE:
        raise _damaged() from None


def save(path: FilePath, plan: Plan, batches: list[Batch], arrays: Arrays) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "tremble_version": __version__,
        "step": batches[0].step,
        "identity": identity_of(plan),
    }
    views = [batch.changing_arrays() for batch in batches]
    contents: dict[str, Any] = {
        name: np.concatenate([by_run(own[name]) for own in views]) for name in views[0]
    }
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, header=json.dumps(header), **contents, **arrays)


def restore(path: FilePath, plan: Plan, batches: list[Batch], arrays: Arrays) -> None:
    """Put the batches where the file left off, if there is one."""
    # A kill in the middle of `save` leaves a file as large as the checkpoint.
    remove_leftovers(path)
    if (header := saved_header(path)) is None:
        return
    require_same(header["identity"], identity_of(plan), path)
    shapes = {name: array.shape for name, array in arrays.items()} | {
        name: (plan.runs, array.shape[1], *array.shape[3:])
        for name, array in batches[0].changing_arrays().items()
    }
    with reading(path):
        stored = _read(path, *shapes)
        if any(stored[name].shape != shape for name, shape in shapes.items()):
            raise _damaged()
    for name, array in arrays.items():
        array[...] = stored[name]
    for batch in batches:
        batch.step = header["step"]
        batch.control.done[0] = batch.step * batch.runs.size
        for name, array in batch.changing_arrays().items():
            own = stored[name][batch.runs]
            array[...] = own.swapaxes(1, 2)

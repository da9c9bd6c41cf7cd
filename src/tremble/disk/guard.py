"""Keeping a command's outputs apart from its inputs, and from each other.

Every reader and writer of files reports here, so a command needs no checks of its own. Outside `guarding`,
nothing is refused: a program may well load a file, and save over it.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from tremble.errors import TrembleError

FilePath = str | os.PathLike[str]


@dataclass
class _Files:
    outputs: list[FilePath]
    inputs: set[str] = field(default_factory=set)


_command: ContextVar[_Files | None] = ContextVar("command", default=None)
_resumed: ContextVar[FilePath | None] = ContextVar("resumed", default=None)


@contextmanager
def guarding(outputs: Mapping[str, FilePath]) -> Iterator[None]:
    """Run a command whose flags name these ``outputs``."""
    flags: dict[object, str] = {}
    for flag, path in outputs.items():
        if (other := flags.setdefault(_identity(path), flag)) != flag:
            raise TrembleError(f"{other} and {flag} both name {path}. Give each a name of its own.")
    token = _command.set(_Files(list(outputs.values())))
    try:
        yield
    finally:
        _command.reset(token)


@contextmanager
def resuming(path: FilePath) -> Iterator[None]:
    """Within this block, what is read is the work stored at ``path``, which is there to be written again."""
    token = _resumed.set(path)
    try:
        yield
    finally:
        _resumed.reset(token)


def note_input(path: FilePath) -> None:
    """Refuse a command that is to write over ``path``."""
    if (files := _command.get()) is None:
        return
    own, resumed = _identity(path), _resumed.get()
    if resumed is None:
        files.inputs.add(os.fspath(path))
    elif own == _identity(resumed):
        return
    for output in files.outputs:
        if _identity(output) == own:
            raise _clash(output, path)


def note_output(path: FilePath) -> None:
    """Refuse a command that has read ``path``. This covers an output that no flag names."""
    if (files := _command.get()) is None or _resumed.get() is not None:
        return
    own = _identity(path)
    for source in files.inputs:
        if _identity(source) == own:
            raise _clash(path, source)


def recheck() -> None:
    """Refuse the command now, if code that carries on after errors has caught its refusal."""
    if (files := _command.get()) is not None:
        for output in files.outputs:
            note_output(output)


def _identity(path: FilePath) -> object:
    """What all the names of one file share, whether or not it exists yet."""
    real = os.path.realpath(path)
    try:
        status = os.stat(real)
    except OSError:
        # On a Mac and on Windows, names that differ only in case will be one file.
        folder, name = os.path.split(real)
        return (_identity(folder) if name else folder), name.casefold()
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(real)


def _clash(output: FilePath, source: FilePath) -> TrembleError:
    alias = "" if os.fspath(output) == os.fspath(source) else f", as {source}"
    return TrembleError(f"Cannot write {output}: this command also reads it{alias}. Choose another name.")

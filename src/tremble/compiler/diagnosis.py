"""Turning Numba's pages of compiler output into one message that points at the user's line."""

import linecache
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
from numba.core import errors

from tremble.compiler.decorated import Declared
from tremble.errors import TrembleError

_LIBRARIES = (Path(numba.__file__).parent, Path(__file__).parents[1])
_NOISE = ("Failed in", "During:", "File ", "Internal error", "Enable logging")
#: What to write, for a reason that Numba gives only as types.
_ADVICE = {
    r"getitem\(.*, (Tuple\(|UniTuple\()?[^()]*float\d+[^()]*\)+$": (
        "An index must be an integer, and counts, loads and payoffs are floats. Wrap it in int(), as in "
        "table[int(counts[0])]."
    ),
    r"reflected (list|set)|\bList\(.*, True\)|<class '(dict|list|set)'>": (
        "Compiled code cannot read a list, set or dict from outside. Make it a NumPy array or a tuple."
    ),
}


@contextmanager
def pointing_at_source(function: Callable[..., Any]) -> Iterator[None]:
    """Raise a `TrembleError` if compiling ``function`` fails inside this block."""
    try:
        yield
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        function = function.function if isinstance(function, Declared) else function
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        # Numba reports the innermost call first.
        found = re.findall(r'File "([^"]+)", line (\d+)', text)
        code = getattr(function, "__code__", None)
        own_file = code.co_filename if code else None
        places = [(file, int(line)) for file, line in found if file == own_file or not _in_library(file)]
        if code:
            places.append((code.co_filename, code.co_firstlineno))
        shown = ""
        if places:
            file, line = places[0]
            shown = f" {file}, line {line}:\n    {linecache.getline(file, line).strip()}"
        reasons = [row.strip() for row in text.splitlines() if row.strip() and not row.startswith(_NOISE)]
        reason = " ".join(reasons[:2]) if reasons[0].endswith(":") else reasons[0]
        name = getattr(function, "__qualname__", type(function).__name__)
        advice = [words for pattern, words in _ADVICE.items() if re.search(pattern, reason)]
        lines = [f"Numba cannot compile {name}.{shown}", reason.replace(">>> ", "")[:300], *advice]
        raise TrembleError("\n".join(lines)) from error


def _in_library(file: str) -> bool:
    return any(Path(file).resolve().is_relative_to(folder.resolve()) for folder in _LIBRARIES)

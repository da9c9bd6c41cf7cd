"""Compile a plain function together with everything that it calls, under a cache key that covers it all.

Numba's own disk cache watches only the file of the outermost function, so an edit to a helper or a constant
elsewhere would leave stale code running. Here each function is copied with its globals bound to compiled
versions, and the copy is named after a digest of all the code and constants that it can reach. Numba names
cache files after the function, so changed code can only miss the cache.
"""

import functools
import hashlib
import pickle
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.extending import _Intrinsic

from tremble.native.reach import (
    Function,
    codes,
    is_own,
    members,
    names_in,
    operands,
    plain,
    reached,
    read_globals,
)

#: No fast-math anywhere: one profile must give the same bits on every path.
STRICT = {"nogil": True, "error_model": "numpy"}
#: Without reference counts, passing arrays is free, and nothing can allocate.
BARE = {**STRICT, "_nrt": False}


class Linker:
    """Compiles functions that share replacements and options.

    Parameters
    ----------
    replacements
        Functions to swap wherever they are called, such as a random primitive for its sampler.
    key
        Whatever else the machine code depends on.
    """

    def __init__(
        self,
        replacements: Mapping[Function, Any] | None = None,
        *,
        key: object = None,
        options: Mapping[str, Any] = BARE,
    ) -> None:
        self._replacements = dict(replacements or {})
        self._options = dict(options)
        self._key = (key, sorted(options.items()))
        self._compiled: dict[Function, Any] = {}

    def digest(self, function: Function) -> str:
        """A fingerprint of the machine code that ``function`` will become."""
        facts = [_compiled_sources(), self._key, *fingerprint(function, self._resolve)]
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]

    def assigned_attributes(self, function: Function) -> set[str]:
        """The attribute names that ``function``, or anything that it calls, assigns to."""
        helpers = filter(is_own, reached(function, self._resolve))
        return {name for helper in helpers for name in operands(helper.__code__, "STORE_ATTR")}

    def inline(self, function: Function) -> Any:
        """A dispatcher for use inside other compiled code."""
        if function not in self._compiled:
            copy = self._copy(function)
            # Registered before its globals are bound, so that recursion ends.
            self._compiled[function] = self._as_helper(copy)
            self._bind(function, copy)
        return self._compiled[function]

    def compiled_helpers(self) -> list[Any]:
        """Numba's result for each version of each function that has been compiled through `inline`."""
        return [each for dispatcher in self._compiled.values() for each in dispatcher.overloads.values()]

    def _as_helper(self, copy: FunctionType) -> Any:
        return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **self._options)(
            copy
        )

    def entry(self, function: Function) -> Any:
        """A dispatcher that Python calls, cached on disk."""
        copy = self._bind(function, self._copy(function))
        return numba.njit(cache=can_cache(copy), no_cfunc_wrapper=True, **self._options)(copy)

    def callback(self, function: Function, signature: Any) -> Any:
        """A C function, cached on disk. Its ``address`` is valid while the result is kept."""
        options = {name: value for name, value in self._options.items() if name != "nogil"}
        copy = self._bind(function, self._copy(function))
        with warnings.catch_warnings():
            # A user's function that reads a large global array cannot be cached, which costs only time.
            warnings.filterwarnings("ignore", "Cannot cache compiled function")
            return numba.cfunc(signature, cache=can_cache(copy), **options)(copy)

    def _copy(self, function: Function) -> FunctionType:
        cells = tuple(CellType() for _ in function.__closure__ or ())
        namespace = {"__name__": __name__, "__builtins__": __builtins__}
        copy = FunctionType(function.__code__, namespace, None, function.__defaults__, cells)
        copy.__qualname__ = f"{function.__name__}_{self.digest(function)}"
        return copy

    def _bind(self, function: Function, copy: FunctionType) -> FunctionType:
        names = names_in(function.__code__)
        copy.__globals__.update({name: self._link(value, names) for name, value in read_globals(function)})
        for source, cell in zip(function.__closure__ or (), copy.__closure__ or (), strict=True):
            cell.cell_contents = self._link(source.cell_contents, names)
        return copy

    def _resolve(self, value: Any) -> Any:
        value = plain(value)
        return self._replacements.get(value, value) if isinstance(value, FunctionType | _Intrinsic) else value

    def _link(self, value: Any, names: list[str]) -> Any:
        value = self._resolve(value)
        if not is_own(value):
            return value
        if isinstance(value, FunctionType):
            return self.inline(value)
        stand_in = ModuleType(value.__name__)
        for name, member, rest in members(value, names):
            setattr(stand_in, name, self._link(member, rest))
        return stand_in


def can_cache(function: Function) -> bool:
    """Whether any of Numba's cache folders is writable. Asked to cache without one, it refuses to compile."""
    try:
        FunctionCache(function)
    except RuntimeError:
        return False
    return True


def fingerprint(function: Function, resolve: Callable[[Any], Any] = plain) -> list[object]:
    """The code and constants that ``function`` can reach."""
    return [
        (_code_text(value.__code__), _constant(value.__defaults__)) if is_own(value) else _constant(value)
        for value in reached(function, resolve)
    ]


@functools.cache
def _code_text(code: CodeType) -> str:
    """What the code does, without where it is stored."""
    parts = [
        (part.co_code, part.co_names, part.co_varnames, part.co_exceptiontable, _constant(part.co_consts))
        for part in codes(code)
    ]
    return repr(parts)


def _constant(value: Any) -> object:
    """A stable stand-in for a value that Numba freezes into the code."""
    if isinstance(value, tuple):
        return getattr(value, "_fields", None), [_constant(item) for item in value]
    if isinstance(value, CodeType):
        return value.co_name
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, type) and hasattr(value, "__members__"):
        return [(name, member.value) for name, member in value.__members__.items()]
    if isinstance(value, type) and hasattr(value, "_fields"):
        return value.__name__, value._fields
    if hasattr(value, "__array_interface__") and not isinstance(value, type):
        # A long array's repr leaves entries out.
        return hashlib.sha256(pickle.dumps(value)).hexdigest()
    if isinstance(value, ModuleType) or hasattr(value, "__qualname__"):
        return getattr(value, "__module__", None), value.__name__
    return repr(value)


@functools.cache
def _compiled_sources() -> str:
    """The parts that hold compiled code are in every key.

    Intrinsics emit code that no bytecode shows, and Numba fails on a cache that names a moved class.
    """
    root = Path(__file__).parents[1]
    files = [
        file
        for part in ("native", "engine", "games", "exact")
        for file in sorted((root / part).rglob("*.py"))
    ]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

"""What lies inside the things that Numba's decorators make.

Numba is slow to import, and none of them can exist before it is, so this module only looks for it.
"""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from tremble.compiler.libraries import is_known_to_numba, is_tremble


@dataclass(frozen=True)
class Declared:
    """A function with what its decorator declared, where that changes its results."""

    function: FunctionType
    signatures: tuple[Any, ...] = ()
    locals: tuple[tuple[str, Any], ...] = ()
    #: Made by ``@vectorize``.
    elementwise: bool = False

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return (np.vectorize(self.function) if self.elementwise else self.function)(*arguments, **named)


class Overload(NamedTuple):
    """Code that Numba runs in place of a function, or of a method or attribute of this name."""

    target: object
    name: str
    #: None if it was given through Numba's low-level interface.
    implementation: Callable[..., Any] | None


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain(value: Any) -> Any:
    """The Python function inside a ``@jit`` or ``@vectorize`` one, or else the value itself."""
    if _is_a(value, "numba.np.ufunc.dufunc", "DUFunc"):
        inner = value._dispatcher
        fixed = [each.signature for each in inner.overloads.values()] if value._frozen else []
        return Declared(inner.py_func, tuple(fixed), tuple(inner.locals.items()), elementwise=True)
    if not (type(value).__module__.startswith("numba") and hasattr(value, "py_func")):
        return value
    if _is_a(value, "numba.core.dispatcher", "Dispatcher") and (value.locals or not value._can_compile):
        fixed = [] if value._can_compile else value.nopython_signatures
        return Declared(value.py_func, tuple(fixed), tuple(value.locals.items()))
    return value.py_func


def is_intrinsic(value: object) -> bool:
    return _is_a(value, "numba.core.extending", "_Intrinsic")


def is_numba_type(value: object) -> bool:
    return _is_a(value, "numba.core.types", "Type") or _is_a(value, "numba.core.typing", "Signature")


def source_of(value: Any) -> object:
    """What defines a helper that only Numba itself can compile, and None for anything else."""
    if _is_a(value, "numba.experimental.jitclass.base", "JitClassType"):
        kind = value.class_type
        return dict(kind.struct), kind.jit_methods, kind.jit_props, kind.jit_static_methods
    if _is_a(value, "numba.core.ccallback", "CFunc"):
        return value._pyfunc, value._sig
    if _is_a(value, "numba.np.ufunc.gufunc", "GUFunc"):
        return value.gufunc_builder.py_func, value.gufunc_builder.signature, value._frozen and value.types
    if _is_a(value, "numba.stencils.stencil", "StencilFunc"):
        return value.kernel_ir.func_id.func, value.options
    return value._defn if is_intrinsic(value) else None


def overloads() -> list[Overload]:
    """All that code outside Numba and Tremble has taught Numba so far."""
    registry = getattr(sys.modules.get("numba.core.typing.templates"), "builtin_registry", None)
    return [] if registry is None else _overloads(registry, len(registry.globals), len(registry.attributes))


def is_overloaded(value: object) -> bool:
    return any(overload.target is value for overload in overloads())


@functools.lru_cache(1)
def _overloads(registry: Any, *sizes: int) -> list[Overload]:
    found = [
        Overload(target, getattr(target, "__name__", ""), getattr(template, "_overload_func", None))
        for target, kind in registry.globals
        for template in getattr(kind, "templates", ())
    ]
    found += [
        Overload(template, template._attr, template._overload_func)
        for template in registry.attributes
        if hasattr(template, "_overload_func")
    ]
    # This leaves out `register_jitable`, whose functions are compiled as they are written.
    return [overload for overload in found if _is_foreign(overload.implementation or overload.target)]


def _is_foreign(value: object) -> bool:
    # Numba generates some of its own with exec, and those have no module.
    module = value.__module__ if isinstance(value, FunctionType) else None
    return module is not None and not is_known_to_numba(module) and not is_tremble(module)

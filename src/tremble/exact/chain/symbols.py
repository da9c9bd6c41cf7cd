"""Probabilities as formulas in a rule's rates.

A rule's functions are run once with symbols for rates. The formulas that come out are then evaluated in
three ways: as high-precision numbers, as series in a vanishing ε, and as arrays over a schedule.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

#: A number, ``("rate", name, player)``, or ``(operation, operand, ...)``. Equal formulas are equal tuples.
Formula = float | tuple[Any, ...]


class OpaqueUseError(TypeError):
    """A rule used a rate in a way that no formula records."""


def formula_of(value: Any) -> Formula:
    return value.formula if isinstance(value, Symbol) else float(value)


def _binary(operation: str, reflected: bool = False) -> Callable[[Symbol, Any], Symbol]:
    def apply(symbol: Symbol, other: Any) -> Symbol:
        operands = symbol.formula, formula_of(other)
        return Symbol((operation, *(operands[::-1] if reflected else operands)))

    return apply


class Symbol:
    """Stands for a number, and records the arithmetic done on it."""

    __array_ufunc__ = None

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("truediv"), _binary("truediv", True)

    def __pow__(self, exponent: Any) -> Symbol:
        return Symbol(1.0) if formula_of(exponent) == 0.0 else _binary("pow")(self, exponent)

    def __neg__(self) -> Symbol:
        return Symbol(("mul", -1.0, self.formula))

    def exp(self) -> Symbol:
        return Symbol(("exp", self.formula))

    def _refuse(self, *other: Any) -> NoReturn:
        raise OpaqueUseError

    __bool__ = __float__ = __int__ = __abs__ = __rpow__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __hash__ = _refuse


def clipped(formula: Formula, most: float = 1.0) -> Formula:
    """Kept from 0 to ``most``. A number that is NaN counts as 0."""
    return min(max(0.0, formula), most) if isinstance(formula, float) else ("clip", formula, 0.0, most)


def complement(formula: Formula) -> Formula:
    """One minus a probability, with no digits lost if it has the form 1 − x or a / (a + b)."""
    if isinstance(formula, float):
        return 1.0 - formula
    match formula:
        case ("clip", chance, 0.0, 1.0):
            return clipped(complement(chance))
        case ("sub", 1.0, tiny):
            return tiny  # type: ignore[no-any-return]
        case ("truediv", part, ("add", *parts) as whole) if part in parts:
            parts.remove(part)
            return "truediv", *parts, whole
    return "sub", 1.0, formula


def product(first: Formula, second: Formula) -> Formula:
    return second if first == 1.0 else first if second == 1.0 else ("mul", first, second)


class Evaluator:
    """Evaluates formulas in one kind of number, and each shared part once."""

    def __init__(
        self,
        rates: Mapping[tuple[str, int], Any],
        number: Callable[[float], Any],
        exp: Callable[[Any], Any],
        clip: Callable[[Any, Any, Any], Any],
    ) -> None:
        self._number = number
        self._operations: dict[str, Callable[..., Any]] = vars(operator) | {
            "exp": exp,
            "clip": clip,
            "sum": _sum,
        }
        self._known: dict[Formula, Any] = {("rate", *key): value for key, value in rates.items()}

    def __call__(self, formula: Formula) -> Any:
        if isinstance(formula, float):
            return self._number(formula)
        if formula not in self._known:
            self._known[formula] = self._operations[formula[0]](*map(self, formula[1:]))
        return self._known[formula]


def _sum(first: Any, *rest: Any) -> Any:
    return sum(rest, first)


def number_of(formula: Formula) -> float:
    """The value of a formula that has no rates in it."""
    return formula if isinstance(formula, float) else float(Evaluator({}, float, math.exp, np.clip)(formula))

"""What stands in for a number while a rule's functions run uncompiled.

A `Symbol` stands for a rate, so that probabilities come out as formulas. Those are then evaluated as
high-precision numbers, as series in a vanishing ε, or as arrays over a schedule. `Many` stands for a payoff
in many situations at once.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from tremble.arrays import Floats

#: A number, ``("rate", name, player)``, or ``(operation, operand, ...)``. Equal formulas are equal tuples.
Formula = float | tuple[Any, ...]
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "pow")
}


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


class DivideError(BaseException):
    """Holds a number for each situation, or None to take all apart. A rule cannot catch it by mistake."""


def _arithmetic(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    def apply(many: Many, other: Any) -> Any:
        # A formula has room for one number only.
        own: Any = float(many) if isinstance(other, Symbol) else many.values
        operands = own, other.values if isinstance(other, Many) else other
        result = operation(*(operands[::-1] if reflected else operands))
        return result if isinstance(result, Symbol) else Many(result)

    return apply


def _comparison(operation: Callable[[Any, Any], Any]) -> Callable[..., bool]:
    return lambda many, other: bool(_common(_arithmetic(operation)(many, other).values))


def _common(values: Any) -> Any:
    if (values != values[0]).any() and not np.isnan(values).all():
        raise DivideError(np.unique(values, return_inverse=True)[1])
    return values[0]


class Many:
    """A float that has a value in each situation."""

    __array_ufunc__ = None

    def __init__(self, values: Floats) -> None:
        self.values = values

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, True)
    __lt__, __le__, __gt__ = _comparison(operator.lt), _comparison(operator.le), _comparison(operator.gt)
    __ge__, __eq__, __ne__ = _comparison(operator.ge), _comparison(operator.eq), _comparison(operator.ne)

    def __neg__(self) -> Many:
        return Many(-self.values)

    def __abs__(self) -> Many:
        return Many(abs(self.values))

    def exp(self) -> Many:
        return Many(np.exp(self.values))

    def __bool__(self) -> bool:
        return self != 0

    def __float__(self) -> float:
        return float(_common(self.values))

    def __int__(self) -> NoReturn:
        # Only with plain floats can it be seen whether the rule meant to drop a fraction.
        raise DivideError(None)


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
        self._operations = _ARITHMETIC.copy()
        self._operations.update(exp=exp, clip=clip, sum=_sum)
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

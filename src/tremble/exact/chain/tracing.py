"""Run one of a rule's functions on the payoffs of many situations at once, and follow every branch.

A payoff is handed in as an array. Where the rule's code would take different ways for different entries, the
situations are divided, and each part is run again.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tremble.arrays import Floats, Ints
from tremble.exact.chain.branches import Chance, temperature_of
from tremble.exact.chain.symbols import Formula, Symbol
from tremble.exact.markov.graph import members_by_label


class _DivideError(BaseException):
    """Holds a number for each situation, or None to take all apart. A rule cannot catch it by mistake."""


def _arithmetic(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    def apply(many: "Many", other: Any) -> Any:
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
        raise _DivideError(np.unique(values, return_inverse=True)[1])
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

    def __neg__(self) -> "Many":
        return Many(-self.values)

    def __abs__(self) -> "Many":
        return Many(abs(self.values))

    def exp(self) -> "Many":
        return Many(np.exp(self.values))

    def __bool__(self) -> bool:
        return self != 0

    def __float__(self) -> float:
        return float(_common(self.values))

    def __int__(self) -> NoReturn:
        # Only with plain floats can it be seen whether the rule meant to drop a fraction.
        raise _DivideError(None)


@dataclass(frozen=True)
class Logit:
    """A logit choice whose temperature is a formula."""

    temperature: Formula
    #: (situation, alternative) Each one's value less the best.
    gaps: Floats
    chosen: int


def log_logit(gaps: Floats, chosen_gaps: Floats, temperature: Any) -> Floats:
    """The log chance of a choice. Alternatives are on the last axis of ``gaps``, and the best has 0."""
    with np.errstate(all="ignore"):
        # The best keep their odds of 1 at temperature 0.
        odds = np.exp(np.where(gaps == 0, 0.0, gaps / np.asarray(temperature)[..., None]))
        return np.asarray(
            np.where(chosen_gaps == 0, 0.0, chosen_gaps / temperature) - np.log(odds.sum(axis=-1))
        )


@dataclass(frozen=True)
class Trace:
    """One path of random choices. Its probability is the formula × exp(log) × each of the logits."""

    situations: Ints
    formula: Formula
    log: Floats
    logits: list[Logit]
    result: Any


class _TracedChance(Chance):
    def __init__(self, caller: str, situations: int) -> None:
        super().__init__(caller)
        self._situations = situations

    def next_path(self) -> None:
        super().next_path()
        self.log, self.logits = np.zeros(self._situations), list[Logit]()

    def flip(self, probability: Any) -> int:
        if not isinstance(probability, Many):
            return super().flip(probability)
        if not 0 < probability < 1:
            return probability >= 1
        heads = self.choose(lambda: [1.0, 1.0])
        self.log += np.log(probability.values) if heads else np.log1p(-probability.values)
        return heads

    def pick_logit(self, values: Sequence[Any], temperature: Any) -> int:
        if temperature_of(temperature) == 0.0 or any(
            math.isinf(each) for each in values if not isinstance(each, Many)
        ):
            # Some choices then cannot happen, and comparing the values tells which.
            return super().pick_logit(values, temperature)
        chosen, gaps = self.choose(lambda: [1.0] * len(values)), np.empty((self._situations, len(values)))
        for column, value in zip(gaps.T, values, strict=True):
            column[:] = value.values if isinstance(value, Many) else value
        gaps -= gaps.max(axis=1, keepdims=True)
        if isinstance(temperature, Symbol):
            self.logits.append(Logit(temperature_of(temperature), gaps, chosen))
        else:
            self.log += log_logit(gaps, gaps[:, chosen], float(temperature))
        return chosen


def traces(caller: str, function: Callable[[Chance, list[Any]], Any], inputs: Floats) -> Iterator[Trace]:
    """Every path of ``function(chance, values)``, where ``inputs`` has the values as (value, situation)."""
    waiting = [np.arange(inputs.shape[1])]
    while waiting:
        situations = waiting.pop()
        own = inputs[:, situations]
        varies = (own != own[:, :1]).any(axis=1)
        values = [Many(row) if differs else float(row[0]) for row, differs in zip(own, varies, strict=True)]
        chance, found = _TracedChance(caller, len(situations)), []
        try:
            while chance.waiting:
                chance.next_path()
                with np.errstate(all="ignore"):
                    result = function(chance, values)
                found.append(Trace(situations, chance.probability, chance.log, chance.logits, result))
        except (_DivideError, TypeError) as error:
            if not varies.any():
                raise
            # What an array cannot stand in for is tried with plain floats.
            labels = error.args[0] if isinstance(error, _DivideError) else None
            labels = np.unique(own, axis=1, return_inverse=True)[1].ravel() if labels is None else labels
            waiting += [situations[part] for part in members_by_label(labels)]
        else:
            yield from found

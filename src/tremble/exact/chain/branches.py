"""Run one of a rule's functions uncompiled, and follow every branch of its random choices."""

import math
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

from tremble.errors import TooLargeError, TrembleError
from tremble.exact.answers import SIMULATE_INSTEAD
from tremble.exact.chain.symbols import Formula, OpaqueUseError, clipped, complement, formula_of, product
from tremble.model.player import PlainPlayer, State
from tremble.rules.primitives import LEAST_TOTAL_WEIGHT

_MOST_CHOICES, _MOST_BRANCHES = 200, 100_000


class Branch(NamedTuple):
    probability: Formula
    #: What the function returned.
    result: Any
    state: State


def merged(branches: Iterable[Branch]) -> list[Branch]:
    """One branch for each distinct outcome."""
    outcomes: dict[tuple[Any, State], list[Formula]] = {}
    for probability, result, state in branches:
        outcomes.setdefault((result, state), []).append(probability)
    return [Branch(p[0] if len(p) == 1 else ("sum", *p), *outcome) for outcome, p in outcomes.items()]


class Chance:
    """Makes one path of choices after another, until it has made them all."""

    def __init__(self, caller: str) -> None:
        self._caller, self._found = caller, 1
        #: The first choices of each path that is still to be made, and their probability.
        self.waiting: list[tuple[tuple[int, ...], Formula]] = [((), 1.0)]

    def next_path(self) -> None:
        self._path, self.probability = self.waiting.pop()
        self._made = 0

    def choose(self, chances: Callable[[], Sequence[Formula]]) -> int:
        """``chances`` is called only for a new choice, so that each of n outcomes does not cost n again."""
        if self._made == len(self._path):
            if self._made == _MOST_CHOICES:
                self._refuse(f"makes over {_MOST_CHOICES} random choices")
            paths = [
                ((*self._path, choice), product(self.probability, chance))
                for choice, chance in enumerate(chances())
                if chance != 0.0
            ]
            self._found += len(paths) - 1
            if self._found > _MOST_BRANCHES:
                self._refuse(f"has over {_MOST_BRANCHES:,} random outcomes")
            self._path, self.probability = paths[0]
            self.waiting += paths[1:]
        self._made += 1
        return self._path[self._made - 1]

    def _refuse(self, problem: str) -> NoReturn:
        raise TooLargeError(f"{self._caller} {problem} in one call, too many to follow. {SIMULATE_INSTEAD}")

    def flip(self, probability: Any) -> int:
        chance = clipped(formula_of(probability))
        return self.choose(lambda: [complement(chance), chance])

    def pick(self, count: int) -> int:
        # One more than the limit is enough to be refused.
        return self.choose(lambda: [1 / count] * min(count, _MOST_BRANCHES + 1)) if count > 1 else 0

    def pick_weighted(self, weights: Sequence[float]) -> int:
        weights = [max(0.0, weight) for weight in weights]
        if math.inf in weights:
            return weights.index(math.inf)
        total = sum(weights)
        if total <= LEAST_TOTAL_WEIGHT:
            return self.pick(len(weights))
        if total == math.inf:
            raise TrembleError(f"{self._caller} gives pick_weighted weights whose sum overflows. Scale them.")
        return self.choose(lambda: [float(weight / total) for weight in weights])

    def pick_logit(self, values: Sequence[float], temperature: Any) -> int:
        def chances() -> list[Formula]:
            best, warmth = max(values), temperature_of(temperature)
            odds = [1.0 if value == best else _odds(float(value - best), warmth) for value in values]
            total = ("sum", *odds)
            return [0.0 if each == 0.0 else ("truediv", each, total) for each in odds]

        return self.choose(chances)

    def flip_logit(self, gain: float, temperature: Any) -> int:
        return self.pick_logit([0.0, gain], temperature)

    def uniform(self, *shapes: float) -> float:
        raise TrembleError(f"{self._caller} draws a real number, so it has no finite chain.")

    normal = beta = uniform


def temperature_of(value: Any) -> Formula:
    return clipped(formula_of(value), sys.float_info.max)


def _odds(gap: float, temperature: Formula) -> Formula:
    """Of a value that falls short of the best, against the best."""
    return ("exp", ("truediv", gap, temperature)) if gap > -math.inf and temperature != 0.0 else 0.0


def outcomes(caller: str, function: Callable[[Any], Any]) -> Iterator[tuple[Formula, Any]]:
    """What ``function(chance)`` returns on each path of its choices, with that path's probability."""
    chance = Chance(caller)
    while chance.waiting:
        chance.next_path()
        result = function(chance)
        yield chance.probability, result


def branches(
    player: PlainPlayer, phase: str, state: State, arguments: Any, seen: Mapping[str, Any]
) -> list[Branch]:
    """Every distinct outcome of ``start``, ``act``, ``learn`` or ``settle``. Parameters may be symbols."""

    def call(chance: Any) -> tuple[Any, State]:
        return player.call(phase, state, arguments, {**seen, "chance": chance})

    paths = outcomes(f"{player.spec.rule.name}'s {phase}", call)
    return merged(Branch(probability, *outcome) for probability, outcome in paths)


@contextmanager
def blamed_on(rule: str) -> Iterator[None]:
    """Turns an exception in a rule's own code into an error that names the line."""
    try:
        yield
    except (OpaqueUseError, TrembleError):
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise TrembleError(
            f"{place.filename}, line {place.lineno}: {rule} failed with {type(error).__name__}: {error}"
        ) from error

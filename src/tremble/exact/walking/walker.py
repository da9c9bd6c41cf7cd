"""The law of a chain from step to step, by leaps wherever those are quicker."""

import itertools
import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from tremble.arrays import Floats, Progress
from tremble.compiler.linking import Linker
from tremble.errors import TooLargeError
from tremble.exact.answers import EXACT
from tremble.exact.chain.rule_chain import RuleChain
from tremble.exact.walking.leaps import HOPS, Leaps, step_work
from tremble.limits import SIMULATE_INSTEAD
from tremble.rules.schedules import Schedule
from tremble.rules.schedules.shapes import FunctionShape, GeometricShape

LAST_STEP = 10**15
#: In transitions followed for one step: a few minutes, and a third of a second.
MOST_WORK, _LITTLE_WORK = 1e11, 3e8
#: Working out the probabilities makes a step of the smallest chain cost this much.
_LEAST_STEP_WORK = 200
_VALUES_AT_ONCE, _WORK_AT_ONCE = 2**20, 2**26
#: The error that is promised, as a share of D(t). One leap may make a thousandth of it.
TOLERANCE = 1e-6
#: What a share of the law may be off by, relative to itself, from rounding alone.
_ROUNDING = 2e-14
#: The usual length of a leap, as a share of the steps before it.
_PACE = 0.3
_LONGEST_STRIDE = 60


def can_leap(schedules: Iterable[Schedule]) -> bool:
    """A function of the user's own may do anything between the steps at which it is read."""
    return not any(isinstance(shape, FunctionShape) for each in schedules for shape in each.shapes)


def corners(schedules: Iterable[Schedule]) -> list[int]:
    """The steps at which a schedule reaches its floor."""
    return sorted({s.steps for each in schedules for s in each.shapes if isinstance(s, GeometricShape)})


def farthest_step(step: float, leap: float, work: float = MOST_WORK) -> int:
    """How far a chain can be followed with this much work, given the work of a step and of a leap."""
    step = max(step, _LEAST_STEP_WORK)
    leaps = work / leap - 1 / _PACE
    if leaps <= 0:
        return int(work / step)
    return min(LAST_STEP, int(leap / (_PACE * step) * (1 + _PACE) ** min(leaps, 200)))


def require_work(transitions: int, step: float, leap: float, last: int) -> None:
    if min(last, LAST_STEP) > (farthest := farthest_step(step, leap)):
        raise TooLargeError(
            f"This chain has at least {transitions:,} transitions, so it can be followed for at most "
            f"{farthest:,} steps. {SIMULATE_INSTEAD}"
        )


def distance(law: Floats, limit: Floats) -> float:
    """The L1 distance. It keeps its digits when it is tiny, as no sum near 1 is subtracted from 1."""
    stable = limit > 0
    outside, inside = law[~stable].sum(), law[stable].sum()
    if outside > 0.5:
        return float(abs(law - limit).sum())
    shares = limit[stable] / limit[stable].sum()
    return float(outside + abs((law[stable] / inside - shares) * inside - outside * shares).sum())


class Walker:
    """The law of the state before ``step``. Given the ``limit``, errors are kept small beside D(t)."""

    def __init__(self, chain: RuleChain, limit: Floats | None = None, tolerance: float = TOLERANCE) -> None:
        self.chain, self.limit, self.tolerance = chain, limit, tolerance
        self._edges = [column.astype(np.uint32) for column in (chain.source, chain.target, chain.weight)]
        self._step_work = max(step_work(chain), _LEAST_STEP_WORK)
        widest = int(chain.weight.max()) + 1
        self._at_once = max(1, min(_VALUES_AT_ONCE // widest, _WORK_AT_ONCE // len(chain.source)))
        self._schedules = set(chain.model.rates.values())
        self.law = np.zeros(chain.size)
        self.law[chain.entry] = 1.0
        self._multiply(self.law, chain.probabilities(np.zeros(1)))
        #: A chosen start is step 0, and entering it has played that step.
        self.step = int(chain.entry > 0)
        self.leapt = False
        #: The share of the steps so far that the next leap tries to add.
        self._pace = _PACE
        self._stride: int | None = None

    @cached_property
    def _leaps(self) -> Leaps:
        return Leaps(self.chain)

    @property
    def _leap_work(self) -> float:
        return self._leaps.work if can_leap(self._schedules) else math.inf

    @property
    def method(self) -> str:
        if not self.leapt:
            return EXACT
        error = f"{self.tolerance:g}" if self.limit is None else f"{self.tolerance:g} of D(t), plus 1e-13"
        return f"numerical, by leaps over many steps, to within {error}"

    def farthest(self, work: float) -> int:
        return farthest_step(self._step_work, self._leap_work, work)

    def visit(self, steps: list[int], progress: Progress | None = None) -> Iterable[int]:
        """Advance to each of these rising steps in turn."""
        last = steps[-1]
        # A short job is done step by step, with no error but rounding, unless a rough answer will do.
        leaping = last * self._step_work > _LITTLE_WORK or self.tolerance > TOLERANCE
        if leaping:
            require_work(len(self.chain.source), self._step_work, self._leap_work, last)
        leaping = leaping and self._leap_work < _PACE * last * self._step_work
        wanted, floors = set(steps), [corner for corner in corners(self._schedules) if corner < last]
        for stop in sorted({*steps, *floors}):
            while self.step < stop:
                if not (leaping and self._leap(stop, last)):
                    self._walk(min(stop, self.step + self._at_once, 2 * self.step + 1024))
                if progress:
                    progress(math.log1p(self.step) / math.log1p(last) if leaping else self.step / last)
            if stop in wanted:
                yield stop

    def advance_to(self, step: int) -> None:
        list(self.visit([step]))

    def outcome_law(self) -> Floats:
        """The chance of each outcome being played at ``step``."""
        chain = self.chain
        flow = self.law[chain.source] * chain.probabilities(np.array([self.step]))[0, chain.weight]
        return np.bincount(chain.profile % len(chain.outcomes), flow, len(chain.outcomes)).astype(np.float64)

    def _multiply(self, law: Floats, weights: Floats) -> None:
        _compiled_propagate(law, np.empty_like(law), *self._edges, weights)
        law /= law.sum()

    def _walk(self, end: int) -> None:
        self._multiply(self.law, self.chain.probabilities(np.arange(self.step, end)))
        self.step = end

    def _leap(self, stop: int, last: int) -> bool:
        """Try one leap towards ``stop``. False if single steps should come next."""
        span = min(stop - self.step, int(self._pace * self.step))
        if span * self._step_work < self._leaps.work or span < _LONGEST_STRIDE * HOPS[-1]:
            self._pace = min(_PACE, 1.1 * self._pace) if span < stop - self.step else self._pace
            return False
        if self._stride is None:
            self._stride = self._smooth_stride()
            if self._stride is None:
                if self.step * self._step_work > max(10 * _LITTLE_WORK, 100 * self._leaps.work):
                    require_work(len(self.chain.source), self._step_work, math.inf, last)
                return False
            if self._stride > 1:
                self._leaps = Leaps(self.chain, self._stride)
        strides = span // self._stride
        allowed = (
            self.tolerance / 1000 * (1 if self.limit is None else distance(self.law, self.limit)) + 1e-25
        )
        for law, rougher, order in self._leaps.estimates(self.law, self.step, strides):
            error = np.maximum(abs(law - rougher) - _ROUNDING * law, 0).sum() / allowed
            change = np.clip(0.9 * (error + 1e-9) ** (-1 / order), 0.2, 2) if order == len(HOPS) else 1.3
            if error <= 1:
                break
        if error > 1 or span < stop - self.step:
            self._pace = min(1.0, span / self.step * change)
        if error > 1:
            return True
        law = np.maximum(law, 0)
        self.law, self.step, self.leapt = law / law.sum(), self.step + strides * self._stride, True
        return True

    def _smooth_stride(self) -> int | None:
        """The stride at which the law changes smoothly. A leap would silently flatten any faster cycle."""
        laws = [self.law]
        batches = np.array_split(
            self.step + np.arange(2 * _LONGEST_STRIDE), 2 * _LONGEST_STRIDE // (self._at_once + 1) + 1
        )
        for weights in itertools.chain.from_iterable(map(self.chain.probabilities, batches)):
            laws.append(laws[-1].copy())
            self._multiply(laws[-1], weights[None])
        bends = np.array(
            [abs(laws[0] - 2 * laws[k] + laws[2 * k]).sum() for k in range(1, len(laws) // 2 + 1)]
        )
        return 1 + int((bends <= 2 * bends.min() + 1e-13).argmax()) if bends.min() < self.tolerance else None


def _propagate(
    law: Floats, following: Floats, source: Any, target: Any, weight: Any, weights: Floats
) -> None:
    for step in range(len(weights)):
        following[:] = 0.0
        for edge in range(len(source)):
            following[target[edge]] += law[source[edge]] * weights[step, weight[edge]]
        for state in range(len(law)):
            # Subnormal numbers are slow, and no printed digit depends on them.
            law[state] = following[state] if following[state] > 1e-200 else 0.0


_compiled_propagate = Linker().entry(_propagate)

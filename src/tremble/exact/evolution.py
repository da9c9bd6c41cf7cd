"""The exact law of a finite rule at each step, under a schedule."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from tremble.arrays import Floats, Ints
from tremble.compiler.linking import Linker
from tremble.errors import TooLargeError, TrembleError, whole_number
from tremble.exact.answers import EXACT, SIMULATE_INSTEAD, over_profiles
from tremble.exact.chain.model import Model
from tremble.exact.chain.process import Process
from tremble.exact.chain.sizes import known_transitions, require_limit
from tremble.exact.small_noise.vanishing import Limit
from tremble.games import Game
from tremble.model.measurement import Rescale
from tremble.rules.groups import Rules

#: Transitions times steps: a few minutes.
_MOST_WORK = 1e11
_VALUES_AT_ONCE, _WORK_AT_ONCE = 2**20, 2**26


def checked_steps(steps: int | Sequence[int]) -> list[int]:
    """The steps asked for, or for one number, about 60 spread logarithmically up to it."""
    if np.ndim(steps) == 0:
        last = whole_number("steps", steps, 1, 10**15)
        return sorted({*np.geomspace(1, last, 60).astype(np.int64).tolist()[:-1], last})
    wanted = [whole_number("A step", step, 0, 10**15) for step in np.ravel(steps)]
    if not wanted:
        raise TrembleError("steps is empty. Give a last step, or a list such as [10, 1000].")
    return wanted


def convergence(
    game: Game,
    rule: Rules,
    steps: int | Sequence[int] = 10_000,
    *,
    start: Sequence[int | str] | None = None,
    rescale: Rescale = False,
    progress: Callable[[float], None] | None = None,
) -> xr.Dataset:
    """How near a finite rule is to its stochastically stable law at the given steps.

    Returns
    -------
    xarray.Dataset
        ``law``: the probability of each profile at step t. ``distance``: D(t), the L1 distance from the law
        of the state z(t) to its limit as the noise vanishes. ``stable_probability``: the chance that z(t) is
        a stable state. For best-of-two, z(t) is the profiles at t and t + 1, as in Hu et al. For a rule that
        remembers one profile it is the state after step t.
    """
    wanted = checked_steps(steps)
    model = Model(game, rule, rescale, steps=max(wanted) + 2)
    settled = [] if start is None else [game.profile(start)]
    require_limit(model)
    _require_work(known_transitions(model), max(wanted))
    process = Process(model, settled)
    lag = model.history
    walker = _Walker(process, len(settled), max(wanted) + lag, progress)
    log_limit = Limit(process).log_state_law()
    laws, distances, inside = {}, {}, {}
    if settled:
        # Entering at a chosen start has already played step 0.
        laws[0] = np.eye(1, len(model.payoffs), int(np.ravel_multi_index(settled[0], game.actions)))[0]
    for step in sorted({*wanted, *(step + lag for step in wanted)} - laws.keys()):
        walker.advance_to(step)
        laws[step] = walker.profile_law()
        distances[step - lag] = abs(walker.law - np.exp(log_limit)).sum()
        inside[step - lag] = walker.law[log_limit > -np.inf].sum()
    axes, notes = model.game.axes(), model.notes
    if model.constant:
        notes = [*notes, "The noise is fixed, so D(t) need not fall to 0. Give a falling schedule for that."]
    distance, stable, law = ([by_step[step] for step in wanted] for by_step in (distances, inside, laws))
    variables = {
        "distance": ("step", distance, {"long_name": "L1 distance to the limit"}),
        "stable_probability": ("step", stable, {"long_name": "chance of a stable state"}),
        "law": (("step", *axes), np.reshape(law, (-1, *game.actions))),
    }
    attrs = {"game": game.name, "rule": model.rule_text, "method": EXACT, "notes": "\n".join(notes)}
    return xr.Dataset(variables, {"step": wanted, **axes}, attrs)


def law_at(game: Game, rule: Rules, step: int, *, rescale: Rescale = False) -> xr.DataArray:
    """The probability of each profile at one step. Unlike `convergence`, it needs no stable set."""
    step = whole_number("step", step, 0, 10**15)
    walker = _Walker(Process(Model(game, rule, rescale, steps=step + 1)), 0, step, None)
    walker.advance_to(step)
    return over_profiles(game, walker.profile_law(), "probability", EXACT)


def _require_work(transitions: int, steps: int) -> None:
    if transitions * steps > _MOST_WORK:
        raise TooLargeError(
            f"This chain has at least {transitions:,} transitions, so it can be followed for at most "
            f"{int(_MOST_WORK / transitions):,} steps. {SIMULATE_INSTEAD}"
        )


class _Walker:
    """The law of the state before ``step``. Only the few distinct probabilities change from step to step."""

    def __init__(
        self, process: Process, entry: int, last: int, progress: Callable[[float], None] | None
    ) -> None:
        _require_work(len(process.source), last)
        self.process, self.last, self.progress = process, last, progress
        self._edges = [
            column.astype(np.uint32) for column in (process.source, process.target, process.weight)
        ]
        self.law = np.zeros(process.size)
        self.law[entry] = 1.0
        self._multiply(np.zeros(1, dtype=np.int64))
        #: A chosen start is step 0, and entering it has played that step.
        self.step = int(entry > 0)
        widest = max(len(process.formulas), int(process.weight.max()) + 1)
        self._at_once = max(1, min(_VALUES_AT_ONCE // widest, _WORK_AT_ONCE // len(process.source)))

    def _weights(self, steps: Ints) -> Floats:
        values = self.process.model.scheduled_values(self.process.formulas, steps)
        return np.ascontiguousarray(self.process.over_products(values, np.multiply))

    def _multiply(self, steps: Ints) -> None:
        _compiled_propagate(self.law, np.empty_like(self.law), *self._edges, self._weights(steps))
        self.law /= self.law.sum()

    def advance_to(self, step: int) -> None:
        while self.step < step:
            end = min(step, self.step + self._at_once)
            self._multiply(np.arange(self.step, end))
            self.step = end
            if self.progress:
                self.progress(end / self.last)

    def profile_law(self) -> Floats:
        process, profiles = self.process, len(self.process.model.payoffs)
        flow = self.law[process.source] * self._weights(np.array([self.step]))[0, process.weight]
        return np.bincount(process.profile % profiles, flow, profiles).astype(np.float64)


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

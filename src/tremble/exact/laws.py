"""Long-run shares and waiting times of a finite rule at fixed rates."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from tremble.arrays import Bools, Floats, Ints
from tremble.errors import NotUniqueError, TooLargeError, TrembleError
from tremble.exact.answers import EXACT, over_profiles, profiles_at
from tremble.exact.chain.model import Model
from tremble.exact.chain.process import Process
from tremble.exact.chain.sizes import known_recurrent_states, require_law
from tremble.exact.markov.arborescences import Arborescences
from tremble.exact.markov.elimination import log_law, log_mean_steps
from tremble.exact.markov.graph import Graph, log_sums
from tremble.games import Game, pure_nash
from tremble.games.base import Profile
from tremble.model.measurement import Rescale
from tremble.rules.groups import Rules

_MOST_TREE_STATES = 10_000


def classes_from_start(graph: Graph) -> list[Ints]:
    """The recurrent classes that can be reached from state 0."""
    reached = graph.reached_from(0)
    return [reached[members] for members in graph.within(reached).recurrent_classes()]


def not_unique(model: Model, count: int) -> NotUniqueError:
    return NotUniqueError(
        f"{model.rule_text} on {model.name} has {count:,} recurrent classes, so where it ends up depends on "
        "the start and on luck. exact.stationary_laws gives the law in each."
    )


def _require_tree_size(states: int) -> None:
    if states > _MOST_TREE_STATES:
        raise TooLargeError(
            f"This chain has {states:,} recurrent states, and the limit for Λ(r) is {_MOST_TREE_STATES:,}. "
            "exact.stability gives the stable set of larger chains."
        )


class FixedChain:
    """A `Process` with numbers for its probabilities. Its answers are natural logarithms."""

    def __init__(self, process: Process) -> None:
        self.process, self.game = process, process.game
        self.graph = Graph(process.size, process.source, process.target, process.log_probabilities())
        self.possible = self.graph.where(self.graph.log > -np.inf)
        self.classes = classes_from_start(self.possible)

    @cached_property
    def laws(self) -> list[Floats]:
        """Each profile's share of the time, in each recurrent class that plays differently."""
        laws: list[Floats] = []
        profiles = self.game.gains.size
        for states in self.classes:
            law = np.full(self.graph.size, -np.inf)
            law[states] = log_law(self.possible.within(states))
            shares = log_sums(
                self.process.profile % profiles, law[self.graph.source] + self.graph.log, profiles
            )
            # Classes may differ only in what players remember.
            if not any(np.allclose(shares, other, rtol=1e-12, atol=1e-12) for other in laws):
                laws.append(shares)
        return laws

    def _steps_until(self, entry: int, ending: Bools) -> float:
        """The expected number of steps from an entry state up to and including an ending one."""
        return _one_less(log_mean_steps(self.graph, entry, ending & (self.process.profile >= 0)))

    def time_to_equilibrium(self, start: Profile | None = None) -> float:
        """The expected step at which an equilibrium is first played. ``start`` is one of the process's."""
        ending = self.game.gains.ravel()[self.process.profile] == 0
        if start is None:
            return _one_less(self._steps_until(0, ending))
        if self.game.gains[start] == 0:
            return -np.inf
        return self._steps_until(1 + self.process.settled.index(start), ending)

    def escapes(self) -> Floats:
        """For each settled profile, the steps to a first deviation and to an escape."""
        process, times = self.process, np.full((2, len(self.process.settled)), np.nan)
        perturbed = process.perturbed
        free = process.leading_terms()[1] == 0 if perturbed else np.ones(len(process.source), dtype=np.bool_)
        component, closed = self.graph.where(free).components()
        # A rule that chooses while it learns enters a class one step before it plays like it.
        profiles = self.game.gains.size
        ends = [component[states] for states in (process.source, process.target)]
        own = (ends[0] * profiles + process.profile)[free & closed[ends[0]]]
        in_play = [np.isin(end * profiles + process.profile, own) for end in ends]
        for position, profile in enumerate(process.settled):
            plays = process.profile == np.ravel_multi_index(profile, self.game.actions)
            times[0, position] = self._steps_until(1 + position, ~plays)
            if perturbed:
                elsewhere = closed.copy()
                elsewhere[component[process.source[plays & free]]] = False
                escaped = (elsewhere[ends[0]] & in_play[0]) | (elsewhere[ends[1]] & in_play[1])
                times[1, position] = self._steps_until(1 + position, escaped)
        return times

    def likeliest_trees(self) -> list[tuple[Profile, ...]]:
        states, *others = self.classes
        if others:
            raise not_unique(self.process.model, len(self.classes))
        _require_tree_size(len(states))
        graph = self.possible.within(states).merged()
        cost = np.full((graph.size, graph.size), np.inf)
        cost[graph.source, graph.target] = -graph.log
        potentials = Arborescences(cost, keep_trees=False).potentials
        inside = np.isin(self.graph.source, states) & (self.graph.log > -np.inf)
        return sorted(
            {self._history(state, inside) for state in states[potentials <= potentials.min() + 1e-9]}
        )

    def _history(self, state: int, inside: Bools) -> tuple[Profile, ...]:
        process, current, played = self.process, np.array([state]), []
        for _ in range(process.model.history):
            arriving = inside & np.isin(process.target, current)
            last, *others = np.unique(process.profile[arriving])
            if others:
                raise TrembleError(
                    f"The states of {process.model.rule_text} do not record the profile last played."
                )
            current = process.source[arriving]
            played.append(int(last))
        return tuple(profiles_at(self.game, played[::-1]))


def _one_less(log: float) -> float:
    with np.errstate(divide="ignore"):
        return float(log + np.log(-np.expm1(-log))) if log > 1e-14 else -np.inf


def _chain(model: Model, settled: Sequence[Profile] = ()) -> FixedChain:
    model.require_constant()
    return FixedChain(Process(model, settled))


def _log_laws(model: Model) -> list[Floats]:
    model.require_constant()
    require_law(model)
    return _chain(model).laws


def _shown(logs: Any, log: bool) -> Any:
    with np.errstate(over="ignore"):
        return logs if log else np.exp(logs)


def stationary_laws(game: Game, rule: Rules, *, rescale: Rescale = False) -> list[xr.DataArray]:
    """The long-run share of each profile in each recurrent class that play can reach."""
    return [over_profiles(game, np.exp(law), "share", EXACT) for law in _log_laws(Model(game, rule, rescale))]


def stationary(game: Game, rule: Rules, *, rescale: Rescale = False, log: bool = False) -> xr.DataArray:
    """The long-run share of each profile under a finite rule with fixed rates.

    Every entry has a small relative error. With ``log``, natural logarithms are returned, which also hold
    shares below float64's 1e-308. Raises `NotUniqueError` if the answer depends on the start.
    """
    model = Model(game, rule, rescale)
    law, *others = _log_laws(model)
    if others:
        raise not_unique(model, 1 + len(others))
    return over_profiles(game, _shown(law, log), "log_share" if log else "share", EXACT)


def time_to_equilibrium(
    game: Game,
    rule: Rules,
    *,
    start: Sequence[int | str] | None = None,
    rescale: Rescale = False,
    log: bool = False,
) -> float:
    """The expected step at which an equilibrium is first played, or inf if that may never happen.

    It is the exact mean of `simulate`'s ``first_equilibrium``.
    """
    model = Model(game, rule, rescale)
    settled = [] if start is None else [game.profile(start)]
    return float(_shown(_chain(model, settled).time_to_equilibrium(*settled), log))


def escape_times(
    game: Game,
    rule: Rules,
    profiles: Sequence[Sequence[int | str]] | None = None,
    *,
    rescale: Rescale = False,
    log: bool = False,
) -> xr.Dataset:
    """Expected steps to get away from each pure equilibrium, or from ``profiles``, once settled there.

    ``first_deviation`` runs until any other profile is played. Most such deviations are undone, so
    ``escape`` runs until a profile is played in a class that, without noise, would never play this one
    again. It is inf if there is none, and NaN for a rule with no vanishing parameter.
    """
    model = Model(game, rule, rescale)
    settled = pure_nash(model.game) if profiles is None else [game.profile(profile) for profile in profiles]
    first_deviation, escape = _shown(_chain(model, settled).escapes(), log)
    return xr.Dataset(
        {"first_deviation": ("profile", first_deviation), "escape": ("profile", escape)},
        {"profile": [game.profile_text(profile) for profile in settled]},
        {"method": EXACT},
    )


def likeliest_trees(game: Game, rule: Rules, *, rescale: Rescale = False) -> list[tuple[Profile, ...]]:
    """Hu et al.'s Λ(r): the states whose likeliest spanning tree, at the rule's fixed rates, is likeliest.

    Each state is given as the profiles last played, oldest first. Products within 1e-9 of each other tie.
    """
    model = Model(game, rule, rescale)
    _require_tree_size(known_recurrent_states(model))
    return _chain(model).likeliest_trees()

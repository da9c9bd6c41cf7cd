"""What a comparison's rules are judged against: random play, the present setting, and the best known."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tremble.exact.answers import profiles_at
from tremble.exact.structure import Structure
from tremble.games import Game
from tremble.games.base import Profile
from tremble.model.plan import make_plan
from tremble.report.statistics.intervals import ROUNDING, all_agree
from tremble.rules import Parameter, Rule, Traits
from tremble.rules.intervals import NON_NEGATIVE, UNIT
from tremble.rules.primitives import Player, flip, pick
from tremble.studies.comparison.entries import Entry, Reference, scores_of, with_measures
from tremble.studies.runner import Runner
from tremble.studies.scoring import Estimates

#: Profiles that a black box is asked about, and payoffs that compiled code works out, for one reference.
_MOST_CALLS, _MOST_PAYOFFS = 2000, 10_000_000
_SHARED_SETTINGS = ("steps", "runs", "seed", "burn_in", "tolerance", "record", "every")


class Aimless(Rule):
    """Plays its usual action whenever it can, or a uniform one, whatever it is paid."""

    name = "aimless"
    parameters = {
        "exploration": Parameter(0, UNIT, "chance of a uniform action"),
        "usual": Parameter(0, NON_NEGATIVE, "its usual action", whole=True),
    }
    traits = Traits(finite=True)

    @staticmethod
    def act(me: Player) -> int:
        return pick(me, me.actions) if flip(me, me.exploration) else int(me.usual)

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        pass


class Referee:
    """Scores them as the rules are scored, even in games that change and on plants with a state."""

    def __init__(
        self, structure: Structure, settings: Mapping[str, Any], objective: str, runner: Runner
    ) -> None:
        self._structure, self._game = structure, structure.game
        self._objective, self._runner = objective, runner
        self._settings = {name: settings[name] for name in _SHARED_SETTINGS if name in settings}
        self._counted = {"method": "counts"} if settings.get("method") == "counts" else {}
        #: Whether a profile always pays the same.
        self._static = self._game.can_be_probed and not self._game.timed

    def _reference(
        self, method: str, profile: Profile | None, objective: str, /, **changes: Any
    ) -> Reference:
        rule = Aimless(1) if profile is None else Aimless(0, profile)
        plan = make_plan(self._game, rule, **self._settings | changes)
        results = with_measures(self._runner.run_one(plan), self._structure, objective)
        if profile and self._game.can_be_probed and all_agree(results["mean_welfare"]):
            # Nothing was left to chance, and a single run gets no interval.
            results = results.isel(run=[0])
        return Reference(method=method, profile=profile, **scores_of(Estimates(self._game, results)))

    def random(self) -> Reference:
        method = "every player draws its action anew at each step"
        if not (self._static and self._game.in_python and not self._structure.listed):
            return self._reference(method, None, self._objective, **self._counted)
        # Each step is like any other, and almost every profile would be a new call.
        steps = min(self._settings["steps"], _MOST_CALLS // self._settings["runs"] + 1)
        return self._reference(method, None, "welfare", steps=steps, burn_in=0, record="welfare", every=None)

    def held(self, profile: Profile, method: str) -> Reference:
        once = {"steps": 2, "runs": 1, "burn_in": 0, "every": 1} if self._static else {}
        return self._reference(method, profile, self._objective, **once)

    def best_known(self, entries: Sequence[Entry], present: Reference | None) -> Reference:
        """A profile of highest welfare if one can be found, and never less than a rule or ``present`` got."""
        game = self._game.original
        if self._structure.listed:
            welfare = game.table().payoffs.sum(axis=-1)
            [profile] = profiles_at(game, [welfare.argmax()])
            return self.held(profile, "the best of all profiles")
        leader = max(entries, key=lambda entry: entry.welfare.value)
        best = Reference(method=f"what {leader.label} reached here", welfare=leader.welfare)
        if present and present.welfare.value > best.welfare.value:
            best = replace(present, method="the present setting")
        starts = [*(entry.best_ending for entry in entries), present and present.profile]
        if self._static and any(starts):
            profile = _climbed(game, [start for start in starts if start])
            found = self.held(profile, "a local search from the best profile at hand")
            if found.welfare.value >= best.welfare.value - ROUNDING * abs(best.welfare.value):
                return found
        return replace(best, independent=False)


def _climbed(game: Game, starts: list[Profile]) -> Profile:
    """Each player in turn takes the action of highest welfare, until none moves or the budget is spent."""
    profiles = np.array(starts)
    welfare = game.evaluate(profiles).sum(axis=1)
    profile, highest = profiles[welfare.argmax()], welfare.max()
    budget = _MOST_CALLS if game.in_python else min(_MOST_PAYOFFS // game.players, 10 * _MOST_CALLS)
    unmoved = 0
    for player, count in itertools.cycle(enumerate(game.actions)):
        if unmoved == game.players or (budget := budget - count) < 0:
            break
        profiles = np.tile(profile, (count, 1))
        profiles[:, player] = range(count)
        welfare, unmoved = game.evaluate(profiles).sum(axis=1), unmoved + 1
        if welfare.max() > highest:
            profile, highest, unmoved = profiles[welfare.argmax()], welfare.max(), 1
    return tuple(profile.tolist())

"""One player's branches in many situations at once. Each distinct situation is enumerated only once."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tremble.arrays import Ints
from tremble.errors import TrembleError
from tremble.exact.chain.model import Model
from tremble.exact.chain.numbering import Numbering, distinct, distinct_rows
from tremble.model.branches import Branch, Chance, branches, merged, respond
from tremble.model.measurement import plain_sensor, sensing
from tremble.model.player import PlainPlayer, State
from tremble.model.symbols import Formula, product
from tremble.rules.observations import Scene


class FieldMattersError(Exception):
    """`learn` turned out to read, or to keep, a field that was thought to be overwritten."""


class BranchTable(NamedTuple):
    """Situation k has ``counts[k]`` branches, from column ``first[k]`` of ``branches``."""

    #: The numbers of a formula, an action and a state, as three rows.
    branches: Ints
    first: Ints
    counts: Ints


class Responses:
    """One player's own states, numbered from the blank one, and its branches from each.

    ``ignored`` holds the fields that `learn` is taken to overwrite unread, so that states which differ only
    in those learn alike. A field that proves to matter is removed from it.
    """

    def __init__(
        self, model: Model, player: int, symbolic: bool, formulas: Numbering[Formula], ignored: set[str]
    ) -> None:
        self._model, actions = model, model.game.actions
        self.player, self.spec = player, model.learners[player].spec
        #: What this player's action counts for in a profile's row-major index.
        self.stride = math.prod(actions[player + 1 :])
        self._plain = PlainPlayer(self.spec, actions[player], model.parameters(player, symbolic))
        self._formulas, self._ignored = formulas, ignored
        self.states = Numbering(self._plain.blank)
        self._known: dict[str, dict[int, Ints]] = {"start": {}, "act": {}, "learn": {}, "settle": {}}
        #: As (earlier players' actions, own action, later players' actions).
        self._payoffs = model.payoffs[:, player].reshape(-1, actions[player], self.stride)
        self._examples, self._views = self._profile_views()

    def _profile_views(self) -> tuple[Ints, Ints]:
        """Number the views that the player can have of a profile: without and then with alternatives.

        Returns a profile for each view, and the view of each profile as (with alternatives, profile).
        """
        if self.spec.observations:
            every = np.arange(self._payoffs.size)
            return every, np.array([every, every])
        shape = self._payoffs.shape
        action = np.broadcast_to(np.arange(shape[1])[:, None], shape).ravel()
        paid = np.unique(self._payoffs, return_inverse=True)[1].reshape(shape)
        examples, views = distinct_rows([action, paid.ravel()])
        if not self.spec.informed:
            return examples, views[None]
        lines = distinct_rows(own.ravel() for own in paid.swapaxes(0, 1))[1].reshape(shape[0], 1, -1)
        more, informed = distinct_rows([action, np.broadcast_to(lines, shape).ravel()])
        return np.append(examples, more), np.array([views, len(examples) + informed])

    def table(self, phase: str, states: Ints, profiles: Any = 0, movers: Any = -1) -> BranchTable:
        """The branches of one function, for each own state, profile played and player drawn to revise."""
        revising = movers == self.player if self.spec.drawn else 1
        views: Any = 0
        if phase == "learn":
            own, place = distinct(states)
            states = np.array([self._without_ignored(state) for state in own.tolist()])[place]
        if phase in ("learn", "settle"):
            views = self._views[revising * int(self.spec.informed), profiles]
        situations, place = distinct((states * len(self._examples) + views) * 2 + revising)
        known = self._known[phase]
        found = [known[k] if k in known else self._numbered(phase, k) for k in situations.tolist()]
        counts = np.array([len(each) for each in found])
        return BranchTable(np.concatenate(found).T, (np.cumsum(counts) - counts)[place], counts[place])

    def _without_ignored(self, state: int) -> int:
        fields = zip(self.spec.state, self.states.items[state], strict=True)
        return self.states(tuple(None if name in self._ignored else value for name, value in fields))

    def _numbered(self, phase: str, situation: int) -> Ints:
        rest, revising = divmod(situation, 2)
        number, view = divmod(rest, len(self._examples))
        state = self.states.items[number]
        try:
            if phase in ("start", "act"):
                found = respond(self._plain, phase, state, bool(revising))
            else:
                found = merged(self._learned(phase, state, bool(revising), int(self._examples[view])))
        except TrembleError as error:
            if isinstance(error.__cause__, AttributeError) and error.__cause__.name in self._ignored:
                self._ignored.remove(error.__cause__.name)
                raise FieldMattersError from None
            raise
        numbers = [
            (self._formulas(each.probability), each.result if phase == "act" else 0, self.states(each.state))
            for each in found
        ]
        return self._known[phase].setdefault(situation, np.array(numbers, dtype=np.int64))

    def _learned(self, phase: str, state: State, revising: bool, profile: int) -> Iterator[Branch]:
        """The branches of ``learn`` or ``settle``, joined with those of what the player observes."""
        rest, later = divmod(profile, self.stride)
        earlier, action = divmod(rest, self._plain.actions)
        payoffs = self._payoffs[earlier, :, later].tolist()
        for observed in self._observations(profile, revising):
            seen = dict(zip(self.spec.observed, observed.state, strict=True))
            for each in respond(self._plain, phase, state, revising, action, payoffs, seen):
                yield Branch(product(observed.probability, each.probability), None, each.state)

    def _observations(self, profile: int, revising: bool) -> list[Branch]:
        """What the player may observe, as the state of each branch."""
        if not self.spec.observations:
            return [Branch(1.0, None, ())]
        game = self._model.game
        sense = sensing(None, self.spec.observations, False)
        actions = tuple(map(int, np.unravel_index(profile, game.actions)))
        scene = Scene(self.player, game.players, actions, game.payoffs[actions].tolist(), self._model.circles)
        learner = self._model.learners[self.player]
        read = {name: value.table([0]).item() for name, value in learner.observed_with.items()}

        def observe(chance: Chance, _: object) -> tuple[None, State]:
            me = plain_sensor(learner.sensor, 0.0, self._plain.actions, chance, revising=revising, **read)
            sense(me, actions[self.player], scene.payoffs[self.player], scene)
            return None, tuple(getattr(me, name) for name in self.spec.observed)

        return branches(f"What {self.spec.rule.name} observes", observe)

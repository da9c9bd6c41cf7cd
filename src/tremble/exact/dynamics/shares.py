"""How the shares of a large population move under a finite rule.

With very many players, the share in each own state follows its expectation. Time is counted in rounds: one
step if all revise at once, and one revision for each player if they take turns.
"""

import math
from collections import defaultdict
from functools import cached_property

import numpy as np

from tremble.arrays import Floats
from tremble.errors import TooLargeError, TrembleError
from tremble.exact.counting.lotteries import Standing
from tremble.exact.counting.peers import peers_seen
from tremble.exact.dynamics.payoffs import mean_payoffs
from tremble.games import Game
from tremble.limits import SIMULATE_INSTEAD
from tremble.model.branches import respond
from tremble.model.census import Census
from tremble.model.measurement import Rescale
from tremble.model.player import PlainPlayer
from tremble.model.symbols import number_of
from tremble.rules.groups import Rules

#: The share of its party that is in each standing.
Spread = dict[Standing, float]
_MOST_STANDINGS, _NEGLIGIBLE, _SAME = 5000, 1e-15, 1e-9


class ShareFlow:
    """Shares are of each kind's own players, and run over the crowd's options."""

    def __init__(self, game: Game, rule: Rules, rescale: Rescale) -> None:
        self.census = census = Census(game, rule, 1, rescale)
        self._crowd = crowd = census.crowd
        if len(census.parties) > len(crowd.sizes) or len({p.learner.spec.drawn for p in census.parties}) > 1:
            raise TrembleError("Mean dynamics need one rule for each population, and one timing for all.")
        self.takes_turns = bool(census.movers)
        self.payoffs, self.method = mean_payoffs(game, crowd)
        self.at_step(0)

    def at_step(self, step: int) -> None:
        """Give the parameters their values at this step."""
        self._players = [
            PlainPlayer(party.learner.spec, int(actions), party.learner.parameters_at(step))
            for party, actions in zip(self.census.parties, self._crowd.actions, strict=True)
        ]

    def _acted(self, spread: Spread, revising: bool) -> Spread:
        after: Spread = defaultdict(float)
        for standing, share in spread.items():
            for each in respond(self._players[standing.party], "act", standing.state, revising):
                reached = Standing(standing.party, each.state, action=int(each.result))
                after[reached] += share * number_of(each.probability)
        return after

    def _learned(self, acted: Spread, against: Floats, revising: bool, phase: str = "learn") -> Spread:
        crowd = self._crowd
        revising = revising or not self.takes_turns
        paid = self.payoffs(against)
        table = np.broadcast_to(paid[:, None], (1, len(paid), crowd.actions.max()))
        counts = (against * crowd.sizes[crowd.kind_of])[None]
        after: Spread = defaultdict(float)
        for standing, share in acted.items():
            party = self.census.parties[standing.party]
            player = self._players[standing.party]
            first = crowd.first[standing.party]
            own = party.learner.sensor.scaled(paid[first : first + player.actions]).tolist()
            for peer in peers_seen(
                self.census, party, first + standing.action, revising, counts, table, own=0
            ):
                seen = {name: np.asarray(value).item() for name, value in peer.fields.items()}
                meeting = share * math.exp(peer.log[0])
                for each in respond(player, phase, standing.state, revising, standing.action, own, seen):
                    after[Standing(standing.party, each.state)] += meeting * number_of(each.probability)
        if len(after) > _MOST_STANDINGS:
            raise TooLargeError(
                f"The players spread over more than {_MOST_STANDINGS:,} states. {SIMULATE_INSTEAD}"
            )
        return {standing: share for standing, share in after.items() if share > _NEGLIGIBLE}

    def shares(self, spread: Spread) -> Floats:
        """What is played next. If players take turns, the one that revises is too few to count."""
        acted = self._acted(spread, revising=False)
        options = [self._crowd.first[standing.party] + standing.action for standing in acted]
        return np.bincount(options, list(acted.values()), self._crowd.first[-1]).astype(np.float64)

    def settled(self, shares: Floats, against: Floats) -> Spread:
        """Players that got used to ``shares`` in a step in which the population played ``against``."""
        crowd = self._crowd
        blank = {
            Standing(int(kind), self._players[kind].blank, action=int(action)): float(share)
            for kind, action, share in zip(crowd.kind_of, crowd.action_of, shares, strict=True)
            if share > 0
        }
        return self._learned(blank, against, False, "settle")

    def stepped(self, spread: Spread, against: Floats, revising: bool = True) -> Spread:
        """After one step in which each has revised, or none has."""
        return self._learned(self._acted(spread, revising), against, revising)

    def _revised(self, shares: Floats, against: Floats) -> Spread:
        spread = self.settled(shares, against)
        return self.stepped(spread, against) if self.takes_turns else spread

    def __call__(self, shares: Floats) -> Floats:
        """The change in one round, for a rule that `is_memoryless`."""
        return self.shares(self._revised(shares, shares)) - shares

    def waits(self, spread: Spread) -> bool:
        """Whether players stay as they are between their turns. Only then can rounds be followed."""
        after = self.stepped(spread, self.shares(spread), revising=False)
        return all(abs(share - after.get(standing, 0.0)) < _SAME for standing, share in spread.items())

    @cached_property
    def is_memoryless(self) -> bool:
        """Whether a player's state is one whole number, and players who take one action go on alike."""
        if any(
            [kind for name, kind in player.spec.state.items() if name != "revising"] != [int]
            for player in self._players
        ):
            return False
        random = np.random.default_rng(0)
        first, second = np.hstack([random.dirichlet([3] * n, size=2) for n in self._crowd.actions])
        spread = self._revised(first, first)
        remembering, forgetting = self.stepped(spread, second), self._revised(self.shares(spread), second)
        alike = abs(self.shares(remembering) - self.shares(forgetting)).max() < _SAME
        return bool(alike and (not self.takes_turns or self.waits(spread)))

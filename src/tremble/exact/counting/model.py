"""A game with interchangeable players and a finite rule, checked for analysis on counts."""

import math

from tremble.exact.chain.model import BoundRules
from tremble.games import Game
from tremble.limits import MOST_PLAYERS
from tremble.model.binding import sensing_notes
from tremble.model.census import Census
from tremble.model.measurement import Rescale
from tremble.rules.groups import Rules, baseline_notes


class CountModel(BoundRules):
    """Its ``learners`` are one player of each party. Raises `UnsupportedError` where counts do not apply."""

    chain_words = "chain on counts"

    def __init__(self, game: Game, rule: Rules, rescale: Rescale = False, steps: int = 1) -> None:
        self.game = game
        self.census = census = Census(game, rule, steps, rescale)
        super().__init__(game, census.groups)
        # Players who remember payoffs may spread over more states than a simulation can count.
        kinds = {kind for party in census.parties for kind in party.learner.spec.state.values()}
        if census.has_one_rule and kinds <= {int, bool}:
            self.advice += " For many players, add method='counts' (--method counts)."
        elif game.players > MOST_PLAYERS:
            self.advice += f" It takes at most {MOST_PLAYERS:,} players."
        self.notes = [*baseline_notes(census.groups), *sensing_notes(census.groups)]
        self._set_learners([party.learner for party in census.parties])

    def log10_counts(self, history: int = 1) -> float:
        """Of the number of ways to count the players by their last ``history`` actions."""
        actions = self.census.crowd.actions
        return sum(
            _log10_shares(party.size, int(actions[party.kind]) ** history) for party in self.census.parties
        )


def _log10_shares(players: int, boxes: int) -> float:
    fewer, more = sorted([players, boxes - 1])
    return sum(math.log10((more + k) / k) for k in range(1, min(fewer, 10**4) + 1))

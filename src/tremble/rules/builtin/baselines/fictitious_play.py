"""Fictitious play."""

from tremble.rules.contract import Rule, Traits, Vector
from tremble.rules.primitives import Player, pick_best
from tremble.rules.theorems import Theorem


class FictitiousPlay(Rule):
    """Full information: every player plays the action that would have paid most so far."""

    name = "fictitious-play"
    state = {"totals": Vector()}
    traits = Traits(
        full_information=True,
        family="baseline",
        source="Brown 1951",
        checked="textbook",
        theorem=Theorem(
            "Average play approaches the mixed equilibria", ("two_players", "potential|constant_sum"), ()
        ),
    )

    @staticmethod
    def act(me: Player) -> int:
        return pick_best(me, me.totals)

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        for k in range(me.actions):
            me.totals[k] += me.alternatives[k]

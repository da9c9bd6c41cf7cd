"""Arieli and Babichenko's average testing."""

from tremble.rules.contract import UNCHECKED, Parameter, Rule, Traits, Vector
from tremble.rules.intervals import POSITIVE, Interval
from tremble.rules.primitives import Player, pick
from tremble.rules.theorems import Condition, Theorem, fixed


def _keep_time(me: Player, action: int) -> None:
    if (me.step + 1) % me.block_length == 0 and me.block_count > 0:
        me.total, me.count = me.total + me.block_sum, me.count + me.block_count
        me.keeps = me.block_sum / me.block_count >= me.total / me.count + me.margin
        me.block_sum, me.block_count = 0.0, 0


class AverageTesting(Rule):
    """Repeat a plan of actions while it beats the average payoff so far by a margin, and else draw a new one.

    Actions never settle, but in two-player games with long enough blocks the average payoffs end near the
    Pareto frontier. A plan of one action cannot take turns, and so misses the frontier between two profiles.
    A longer plan takes exponentially longer to find. The paper's symbols are δ and k.
    """

    name = "average-testing"
    parameters = {
        "margin": Parameter(0.05, POSITIVE, "how far a block must beat the average, in payoff units"),
        "block_length": Parameter(2, Interval(1, 1e6), "actions in a plan", whole=True, search=(1, 10)),
    }
    state = {
        "plan": Vector(int, lambda actions, given: given["block_length"]),
        "keeps": bool,
        "block_sum": float,
        "block_count": int,
        "total": float,
        "count": float,
    }
    traits = Traits(
        shared_clock=True,
        family="aspiration",
        source="Arieli & Babichenko 2012",
        checked=f"block details {UNCHECKED}",
        theorem=Theorem(
            "Average payoffs end within 3 × margin of the Pareto frontier",
            ("two_players", "no_ties"),
            (fixed("margin"), Condition("blocks that are long enough for the game")),
        ),
    )

    miss = staticmethod(_keep_time)

    @staticmethod
    def act(me: Player) -> int:
        position = me.step % me.block_length
        if not me.keeps:
            me.plan[position] = pick(me, me.actions)
        return int(me.plan[position])

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        me.block_sum, me.block_count = me.block_sum + payoff, me.block_count + 1
        _keep_time(me, action)

    @staticmethod
    def settle(me: Player, action: int, payoff: float) -> None:
        for position in range(me.block_length):
            me.plan[position] = action
        me.keeps, me.block_sum, me.block_count = True, payoff, 1
        _keep_time(me, action)

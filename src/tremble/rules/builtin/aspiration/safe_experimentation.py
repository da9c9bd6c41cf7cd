"""Safe experimentation."""

import math

from tremble.rules.contract import Parameter, Rule, Traits
from tremble.rules.intervals import RATE
from tremble.rules.primitives import Player, flip, pick
from tremble.rules.theorems import JOINT_EXPLORATION, Theorem


def adopt(me: Player, action: int, payoff: float) -> None:
    me.benchmark, me.benchmark_payoff = action, payoff


class SafeExperimentation(Rule):
    """Play the action that once brought the highest payoff so far, or now and then any."""

    name = "safe-experimentation"
    parameters = {"exploration": Parameter(0.01, RATE, "chance of a uniform action")}
    state = {"benchmark": int, "benchmark_payoff": float}
    traits = Traits(
        finite=True,
        tolerates_noise=False,
        vanishing=("exploration",),
        family="aspiration",
        source="Marden, Young, Arslan & Shamma 2009",
        checked="author's text",
        theorem=Theorem("Reaches a global optimum and stays", ("identical_interest",), (JOINT_EXPLORATION,)),
    )

    @staticmethod
    def start(me: Player) -> None:
        me.benchmark_payoff = -math.inf

    @staticmethod
    def act(me: Player) -> int:
        if me.benchmark_payoff == -math.inf or flip(me, me.exploration):
            return pick(me, me.actions)
        return int(me.benchmark)

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        if payoff > me.benchmark_payoff:
            adopt(me, action, payoff)

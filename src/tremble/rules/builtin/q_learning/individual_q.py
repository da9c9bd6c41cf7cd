"""Leslie and Collins's individual Q-learning."""

import math

from tremble.rules.builtin.mixed_strategy import draw, habit, mix_evenly, set_softmax
from tremble.rules.contract import Parameter, Rule, Traits, Vector
from tremble.rules.intervals import POSITIVE, RATE
from tremble.rules.primitives import Player
from tremble.rules.schedules import Power
from tremble.rules.schedules.shapes import Growth
from tremble.rules.theorems import Case, Condition, Theorem, fixed


def _steps_settle(case: Case) -> bool | None:
    """The steps have an infinite sum, and their squares a finite one."""
    growth = case.growth("step_size")
    return growth and Growth(power=-1, logarithmic=-1) <= growth < Growth(power=-0.5, logarithmic=-0.5)


class IndividualQ(Rule):
    """Play the softmax of estimated action values, updating rarely played actions faster.

    The value of the action played moves min(1, step_size / its probability) of the way to the payoff. The
    default step size is (t + 100)^−0.9 in round t = step + 1.
    """

    name = "individual-q"
    parameters = {
        "temperature": Parameter(0.1, POSITIVE, "noise of the softmax, in payoff units"),
        "step_size": Parameter(Power(1, -0.9, offset=101), RATE, "learning step"),
    }
    state = {"values": Vector(), "strategy": Vector()}
    traits = Traits(
        family="Q-learning",
        source="Leslie & Collins 2005",
        checked="third-party implementation",
        theorem=Theorem(
            "Converges to a logit equilibrium",
            ("two_players", "constant_sum|identical_interest"),
            (fixed("temperature"), Condition("a step_size between 1/t and t^-0.5", _steps_settle)),
        ),
    )

    start = staticmethod(mix_evenly)
    act = staticmethod(draw)

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        me.values[action] += min(1.0, me.step_size / me.strategy[action]) * (payoff - me.values[action])
        set_softmax(me, me.values, me.temperature, 0.0)

    @staticmethod
    def settle(me: Player, action: int, payoff: float) -> None:
        # The other actions are taken to be worse, until they are tried.
        for k in range(me.actions):
            me.values[k] = payoff if k == action else payoff - math.log(habit(me)) * me.temperature
        set_softmax(me, me.values, me.temperature, 0.0)

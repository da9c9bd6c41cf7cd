"""The Exp3 bandit algorithm."""

import math

from tremble.rules.builtin.mixed_strategy import draw, mix_evenly, set_softmax
from tremble.rules.contract import Parameter, Rule, Traits, Vector
from tremble.rules.intervals import RATE, UNIT
from tremble.rules.primitives import Player
from tremble.rules.theorems import Theorem, fixed


class Exp3(Rule):
    """Exponential weights on importance-weighted payoffs, with a floor of uniform play.

    The paper calls exploration γ. Its regret bound over T steps needs γ = min(1, √(m ln m / ((e − 1) T))).
    """

    name = "exp3"
    parameters = {"exploration": Parameter(0.05, RATE, "share of uniform play, and the learning rate")}
    state = {"scores": Vector(), "strategy": Vector()}
    traits = Traits(
        payoffs=UNIT,
        family="no-regret",
        source="Auer et al. 2002",
        checked="third-party implementation",
        theorem=Theorem(
            "Average play nears the coarse correlated equilibria, as exploration vanishes",
            (),
            (fixed("exploration"),),
        ),
    )

    start = staticmethod(mix_evenly)
    act = staticmethod(draw)

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        me.scores[action] += me.exploration * payoff / (me.actions * me.strategy[action])
        set_softmax(me, me.scores, 1.0, me.exploration)

    @staticmethod
    def settle(me: Player, action: int, payoff: float) -> None:
        # A lead that leaves the other actions about as likely as exploration makes them.
        me.scores[action] = math.log(me.actions / me.exploration)
        set_softmax(me, me.scores, 1.0, me.exploration)

"""Marden, Young and Pao's rule for the highest welfare."""

from tremble.rules.builtin.aspiration.trial_and_error import DISCONTENT, become_content, become_discontent
from tremble.rules.contract import FromGame, Parameter, Rule, Traits
from tremble.rules.intervals import BELOW_ONE, FRACTION, Interval
from tremble.rules.primitives import Player, flip, pick, pick_other, power
from tremble.rules.schedules import Schedule, Setting
from tremble.rules.theorems import Theorem, slowly_falling


class ParetoMoods(Rule):
    """After any change, become content with a probability that rises with the payoff.

    With ε the exploration, a content player tries another action with probability ε^exponent, and a
    discontent one plays uniformly. Unless all is as its benchmarks say, a player with payoff u becomes
    content with probability ε^(1 − u). The profile that it selects need not be an equilibrium.
    """

    name = "pareto-moods"
    parameters = {
        "exploration": Parameter(0.01, FRACTION, "ε, of which every chance is a power"),
        "exponent": Parameter(
            FromGame("players", lambda game: game.players),
            Interval(1),
            "the paper's c, at least the number of players",
            fixed=True,
            search=False,
        ),
    }
    state = {"mood": int, "benchmark": int, "benchmark_payoff": float}
    traits = Traits(
        payoffs=BELOW_ONE,
        finite=True,
        tolerates_noise=False,
        vanishing=("exploration",),
        family="aspiration",
        source="Marden, Young & Pao 2014",
        checked="third-party summary",
        theorem=Theorem(
            "Only profiles of highest welfare are stable",
            ("interdependent",),
            (slowly_falling("exploration"),),
        ),
    )

    settle = staticmethod(become_content)

    @staticmethod
    def act(me: Player) -> int:
        if me.mood == DISCONTENT:
            return pick(me, me.actions)
        return (
            pick_other(me, me.benchmark)
            if flip(me, power(me.exploration, me.exponent))
            else int(me.benchmark)
        )

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        if me.mood == DISCONTENT or action != me.benchmark or payoff != me.benchmark_payoff:
            if flip(me, power(me.exploration, 1 - payoff)):
                become_content(me, action, payoff)
            else:
                become_discontent(me)

    def combine(self, values: dict[str, Schedule], setting: Setting, steps: int) -> dict[str, Schedule]:
        values["exponent"].require(Interval(setting.players), "exponent, the paper's c,", 1)
        return values

"""Young's trial and error learning."""

from tremble.rules.contract import UNCHECKED, Parameter, Rule, Traits
from tremble.rules.intervals import FRACTION, RATE
from tremble.rules.primitives import Player, flip, pick, pick_other
from tremble.rules.theorems import Theorem, slowly_falling

DISCONTENT, CONTENT, HOPEFUL, WATCHFUL = range(4)


def become_content(me: Player, action: int, payoff: float) -> None:
    me.mood, me.benchmark, me.benchmark_payoff = CONTENT, action, payoff


def become_discontent(me: Player) -> None:
    # The benchmarks are never read again, and clearing them keeps the exact chain small.
    me.mood, me.benchmark, me.benchmark_payoff = DISCONTENT, 0, 0.0


def react_to_others(me: Player, payoff: float) -> None:
    """Change mood after playing the benchmark action, when any surprise is the other players' doing."""
    if payoff > me.benchmark_payoff:
        if me.mood == HOPEFUL:
            become_content(me, me.benchmark, payoff)
        else:
            me.mood = HOPEFUL
    elif payoff == me.benchmark_payoff:
        me.mood = CONTENT
    elif me.mood == WATCHFUL:
        become_discontent(me)
    else:
        me.mood = WATCHFUL


class TrialAndError(Rule):
    """Keep a benchmark while content, adopt trials that pay more, and search after two bad steps.

    A content player tries another action with probability ``exploration`` (the paper's ε). A discontent
    one plays uniformly, and settles on what it played with probability ``acceptance`` (the paper's φ).
    """

    name = "trial-and-error"
    parameters = {
        "exploration": Parameter(0.01, RATE, "chance that a content player tries another action"),
        "acceptance": Parameter(0.5, FRACTION, "chance that a discontent player settles"),
    }
    state = {"mood": int, "benchmark": int, "benchmark_payoff": float}
    traits = Traits(
        finite=True,
        tolerates_noise=False,
        vanishing=("exploration",),
        family="aspiration",
        checked=UNCHECKED,
        source="Young 2009",
        theorem=Theorem(
            "Only equilibria are stable",
            ("interdependent", "has_equilibrium"),
            (slowly_falling("exploration"),),
        ),
    )

    @staticmethod
    def act(me: Player) -> int:
        if me.mood == DISCONTENT:
            return pick(me, me.actions)
        if me.mood == CONTENT and flip(me, me.exploration):
            return pick_other(me, me.benchmark)
        return int(me.benchmark)

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        if me.mood == DISCONTENT:
            if flip(me, me.acceptance):
                become_content(me, action, payoff)
        elif action == me.benchmark:
            react_to_others(me, payoff)
        elif payoff > me.benchmark_payoff:
            become_content(me, action, payoff)

    settle = staticmethod(become_content)

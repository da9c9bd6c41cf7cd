"""Sample experimentation."""

import math

from tremble.rules.contract import Parameter, Rule, Traits, Vector
from tremble.rules.intervals import FRACTION, POSITIVE, RATE, Interval
from tremble.rules.primitives import Player, flip, pick, pick_other
from tremble.rules.theorems import Case, Condition, Theorem


def _beats(me: Player, k: int, bar: float) -> bool:
    return bool(me.counts[k] > 0 and me.sums[k] / me.counts[k] >= bar)


def _close_phase(me: Player) -> None:
    played = me.counts[me.benchmark]
    bar = me.sums[me.benchmark] / played + me.margin if played > 0 else -math.inf
    better = 0
    for k in range(me.actions):
        better += _beats(me, k, bar)
    wanted = pick(me, better) if better > 0 and not flip(me, me.inertia) else -1
    for k in range(me.actions):
        if _beats(me, k, bar):
            me.benchmark = k if wanted == 0 else me.benchmark
            wanted -= 1
        me.sums[k], me.counts[k] = 0.0, 0


def _keep_time(me: Player, action: int) -> None:
    if (me.step + 1) % me.phase_length == 0:
        _close_phase(me)


def _trials_are_rare(case: Case) -> bool | None:
    exploration, margin = case.fixed("exploration"), case.fixed("margin")
    if exploration is None or margin is None:
        return None
    return (1 - (1 - exploration) ** case.setting.players) * (case.highest - case.lowest) < margin / 4


class SampleExperimentation(Rule):
    """Average each action's payoff over a phase, then perhaps move to one that did clearly better.

    Averaging makes it tolerate noise. The paper's symbols are ε, L, δ and ω. Its theorem needs a margin below
    every payoff difference, and far less exploration than the default.
    """

    name = "sample-experimentation"
    parameters = {
        "exploration": Parameter(0.05, RATE, "chance of trying another action"),
        "phase_length": Parameter(500, Interval(1), "steps per phase", whole=True),
        "margin": Parameter(0.02, POSITIVE, "how much better an action must look, in payoff units"),
        "inertia": Parameter(0.5, FRACTION, "chance of keeping the benchmark anyway"),
    }
    state = {"benchmark": int, "sums": Vector(), "counts": Vector()}
    traits = Traits(
        shared_clock=True,
        family="aspiration",
        source="Marden, Young, Arslan & Shamma 2009",
        checked="author's text",
        theorem=Theorem(
            "Mostly plays an equilibrium, also under noise",
            ("weakly_acyclic",),
            (
                Condition("exploration that is rare beside the margin", _trials_are_rare),
                Condition("a margin below every payoff difference, and long enough phases"),
            ),
        ),
    )

    miss = staticmethod(_keep_time)

    @staticmethod
    def start(me: Player) -> None:
        me.benchmark = pick(me, me.actions)

    @staticmethod
    def act(me: Player) -> int:
        return pick_other(me, me.benchmark) if flip(me, me.exploration) else int(me.benchmark)

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        me.sums[action] += payoff
        me.counts[action] += 1
        _keep_time(me, action)

    @staticmethod
    def settle(me: Player, action: int, payoff: float) -> None:
        me.benchmark = action

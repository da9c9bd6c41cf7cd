"""Exploring selfish reinforcement learning, for common interests."""

import math

from tremble.rules.builtin.mixed_strategy import commit, draw, lean, mix_evenly, reinforce
from tremble.rules.contract import FromGame, Parameter, Rule, Traits, Vector
from tremble.rules.intervals import FRACTION, NON_NEGATIVE, UNIT, Interval
from tremble.rules.primitives import Player
from tremble.rules.schedules import Schedule, Setting
from tremble.rules.theorems import Condition, Theorem


def _open_phase(me: Player) -> None:
    allowed = 0
    for k in range(me.actions):
        allowed += not me.excluded[k]
    for k in range(me.actions):
        me.excluded[k] = me.excluded[k] and allowed > 0
        me.strategy[k] = 0.0 if me.excluded[k] else 1 / (allowed or me.actions)


def _close_phase(me: Player) -> None:
    reached = 0
    for k in range(1, me.actions):
        reached = k if me.strategy[k] > me.strategy[reached] else reached
    if me.scored > 0 and me.score / me.scored > me.best_score:
        me.best, me.best_score = reached, me.score / me.scored
    me.excluded[reached], me.score, me.scored = True, 0.0, 0


def _keep_time(me: Player, action: int) -> None:
    ended = (me.step + 1) // me.phase_length
    if (me.step + 1) % me.phase_length == 0 and ended <= me.phases:
        _close_phase(me)
        if ended < me.phases:
            _open_phase(me)
        else:
            commit(me, me.best, 0.0)


class ExploringSelfish(Rule):
    """Run reward-inaction in phases, each time without the action just found, then keep the best.

    A phase's score is the mean payoff of its last ``window`` steps. When every action has been excluded, all
    return. After ``phases`` phases a player plays its best-scoring action for ever.
    """

    name = "exploring-selfish"
    parameters = {
        "step_size": Parameter(0.05, FRACTION, "learning step"),
        "phase_length": Parameter(2000, Interval(1), "steps per phase", whole=True),
        "window": Parameter(50, Interval(1), "last steps of a phase that are scored", whole=True),
        "phases": Parameter(
            FromGame("2 × most actions", lambda game: 2 * game.most_actions),
            Interval(1),
            "phases before committing",
            whole=True,
        ),
    }
    state = {
        "strategy": Vector(),
        "excluded": Vector(bool),
        "score": float,
        "scored": int,
        "best": int,
        "best_score": float,
    }
    traits = Traits(
        payoffs=UNIT,
        shared_clock=True,
        family="reinforcement",
        source="Verbeeck et al. 2007",
        checked="third-party implementation",
        theorem=Theorem(
            "Finds the best equilibrium",
            ("identical_interest",),
            (Condition("enough phases, each long enough"),),
        ),
    )

    act = staticmethod(draw)
    settle = staticmethod(lean)
    miss = staticmethod(_keep_time)

    @staticmethod
    def start(me: Player) -> None:
        mix_evenly(me)
        me.best_score = -math.inf

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        if me.step // me.phase_length < me.phases:
            reinforce(me, action, me.step_size * payoff)
            if me.step % me.phase_length >= me.phase_length - me.window:
                me.score, me.scored = me.score + payoff, me.scored + 1
        _keep_time(me, action)

    def combine(self, values: dict[str, Schedule], setting: Setting, steps: int) -> dict[str, Schedule]:
        (values["phase_length"] - values["window"]).require(NON_NEGATIVE, "phase_length − window", 1)
        return values

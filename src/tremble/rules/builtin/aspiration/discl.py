"""Zhu and Martínez's distributed inhomogeneous synchronous coverage learning."""

import math

from tremble.rules.builtin.aspiration.best_of_two import (
    BestOfTwo,
    better_of_two,
    forget,
    remember,
    remember_twice,
)
from tremble.rules.contract import UNCHECKED, FromGame, Parameter, Rule, Traits
from tremble.rules.intervals import RATE
from tremble.rules.moves import move, move_count
from tremble.rules.primitives import Player, flip, pick
from tremble.rules.schedules import Power, Setting
from tremble.rules.schedules.shapes import LEVEL
from tremble.rules.theorems import Case, Condition, Theorem, slowly_falling


def _steepest(game: Setting) -> float:
    return -1 / (game.players * (game.diameter + 1))


def _vanishes(case: Case) -> bool | None:
    growth = case.growth("exploration")
    return growth and growth < LEVEL


class Discl(Rule):
    """Best-of-two on a graph of allowed moves, exploring only among reachable actions other than the better.

    ``moves`` holds pairs of actions, or a NetworkX graph; by default all moves are allowed. The first action
    is uniform, and the second is uniform among it and its neighbours, so that no step breaks the graph.
    """

    name = "discl"
    parameters = {
        "exploration": Parameter(
            FromGame(
                "t^(−1/(players × (diameter + 1)))",
                lambda game: Power(1, _steepest(game)),
            ),
            RATE,
            "chance of trying another reachable action",
        ),
    }
    state = BestOfTwo.state
    traits = Traits(
        finite=True,
        vanishing=("exploration",),
        history=2,
        restricted_moves=True,
        family="aspiration",
        source="Zhu & Martínez 2013",
        checked=UNCHECKED,
        theorem=Theorem(
            "Converges to equilibria",
            ("potential", "no_ties"),
            (
                Condition("exploration that falls to 0", _vanishes),
                slowly_falling("exploration", _steepest),
                Condition(
                    "moves that hide no better action", lambda case: case.setting.diameter <= 1 or None
                ),
            ),
        ),
    )

    start = staticmethod(forget)
    learn = staticmethod(remember)
    settle = staticmethod(remember_twice)

    @staticmethod
    def act(me: Player) -> int:
        if me.last_payoff == -math.inf:
            return pick(me, me.actions)
        count, better, second_step = move_count(me, me.last), better_of_two(me), me.before_payoff == -math.inf
        if count == 0 or not (second_step or flip(me, me.exploration)):
            return better
        index = pick(me, count + second_step)
        # Staying put takes the place of the better action among the neighbours.
        action = me.last if index == count else move(me, me.last, index)
        return int(me.last if action == better else action)

    @staticmethod
    def miss(me: Player, action: int) -> None:
        # The player has moved, and its next move starts from there. An unmeasured place counts as the worst.
        if action != me.last or me.last_payoff == -math.inf:
            remember(me, action, -1e308)

"""Pradelski and Young's variant of trial and error."""

import dataclasses

from tremble.rules.builtin.aspiration.trial_and_error import (
    DISCONTENT,
    TrialAndError,
    become_content,
    react_to_others,
)
from tremble.rules.contract import FromGame, Parameter
from tremble.rules.intervals import FRACTION, POSITIVE, UNIT, Interval
from tremble.rules.primitives import Player, flip, power
from tremble.rules.schedules import Schedule, Setting
from tremble.rules.theorems import Theorem, slowly_falling


class EfficientTrialAndError(TrialAndError):
    """Trial and error in which larger gains are adopted, and higher payoffs settled on, more readily.

    With ε the exploration, a gain Δ is adopted with probability ε^(adopt_cost − adopt_slope · Δ), and a
    discontent player settles on a payoff u with probability ε^(settle_cost − settle_slope · u). The paper
    calls these exponents G and F. The best equilibrium wins only at tiny ε, so see it with exact analysis.
    """

    name = "efficient-trial-and-error"
    parameters = {
        "exploration": Parameter(0.01, FRACTION, "chance that a content player tries another action"),
        "adopt_cost": Parameter(
            0.49, Interval(0, 0.5, open_low=True, open_high=True), "G at no gain", fixed=True, search=False
        ),
        "adopt_slope": Parameter(0.48, POSITIVE, "fall of G per unit of gain", fixed=True, search=False),
        "settle_cost": Parameter(
            FromGame("0.48 / players", lambda game: 0.48 / game.players),
            POSITIVE,
            "F at payoff 0",
            fixed=True,
            search=False,
        ),
        "settle_slope": Parameter(
            FromGame("0.46 / players", lambda game: 0.46 / game.players),
            POSITIVE,
            "fall of F per unit of payoff",
            fixed=True,
            search=False,
        ),
    }
    traits = dataclasses.replace(
        TrialAndError.traits,
        payoffs=UNIT,
        source="Pradelski & Young 2012",
        checked="third-party implementation",
        theorem=Theorem(
            "Only equilibria of highest welfare are stable",
            ("interdependent", "has_equilibrium"),
            (slowly_falling("exploration"),),
        ),
    )

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        if me.mood != DISCONTENT and action == me.benchmark:
            react_to_others(me, payoff)
        elif me.mood == DISCONTENT or payoff > me.benchmark_payoff:
            settling = me.settle_cost - me.settle_slope * payoff
            adopting = me.adopt_cost - me.adopt_slope * (payoff - me.benchmark_payoff)
            if flip(me, power(me.exploration, settling if me.mood == DISCONTENT else adopting)):
                become_content(me, action, payoff)

    def combine(self, values: dict[str, Schedule], setting: Setting, steps: int) -> dict[str, Schedule]:
        for kind in ("adopt", "settle"):
            (values[f"{kind}_cost"] - values[f"{kind}_slope"]).require(
                POSITIVE, f"{kind}_cost − {kind}_slope", 1
            )
        (values["settle_cost"] * (2 * setting.players)).require(FRACTION, "2 × players × settle_cost", 1)
        return values

"""Chasparis's aspiration-based perturbed automaton."""

from tremble.rules.builtin.mixed_strategy import commit, reinforce
from tremble.rules.builtin.reinforcement.perturbed_automaton import PerturbedAutomaton
from tremble.rules.contract import UNCHECKED, Parameter, Traits, Vector
from tremble.rules.intervals import FRACTION, NON_NEGATIVE, POSITIVE, UNIT
from tremble.rules.primitives import Player
from tremble.rules.schedules import Schedule, Setting
from tremble.rules.theorems import Condition, Theorem, positive


class AspirationAutomaton(PerturbedAutomaton):
    """A perturbed automaton that barely reinforces payoffs below its running aspiration.

    A payoff u below the aspiration ρ counts as max(floor, u + disappointment · (u − ρ)). The aspiration
    starts at the first payoff. The paper's symbols are ε, λ, ν, h and ζ. With no disappointment, and a floor
    below every payoff, it is the perturbed automaton.
    """

    name = "aspiration-automaton"
    parameters = {
        "step_size": Parameter(
            0.3, POSITIVE, "learning step; times any payoff it must stay below 1", search=(1e-3, 0.9)
        ),
        "exploration": Parameter(0.02, UNIT, "chance of a uniform action"),
        "aspiration_step": Parameter(0.01, FRACTION, "how fast the aspiration follows payoffs"),
        "floor": Parameter(0.04, POSITIVE, "the least that a payoff counts for"),
        "disappointment": Parameter(30, NON_NEGATIVE, "weight of a shortfall from the aspiration"),
    }
    state = {"strategy": Vector(), "aspiration": float, "begun": bool}
    traits = Traits(
        payoffs=NON_NEGATIVE,
        family="aspiration",
        source="Chasparis 2018",
        checked=UNCHECKED,
        theorem=Theorem(
            "Only payoff-dominant equilibria are stable",
            ("two_players", "coordination", "dominant_profile"),
            (
                positive("exploration"),
                positive("disappointment"),
                Condition(
                    "a floor below every payoff",
                    lambda case: case.values["floor"].table([0]).item() < case.lowest,
                ),
                Condition("a small enough floor, step_size and aspiration_step"),
            ),
        ),
    )

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        aspiration = me.aspiration if me.begun else payoff
        me.begun = True
        felt = (
            payoff
            if payoff >= aspiration
            else max(me.floor, payoff + me.disappointment * (payoff - aspiration))
        )
        reinforce(me, action, me.step_size * felt)
        me.aspiration = aspiration + me.aspiration_step * (payoff - aspiration)

    @staticmethod
    def settle(me: Player, action: int, payoff: float) -> None:
        commit(me, action, payoff)
        me.aspiration, me.begun = payoff, True

    def combine(self, values: dict[str, Schedule], setting: Setting, steps: int) -> dict[str, Schedule]:
        (values["step_size"] * values["floor"].extremes(steps)[1].max()).require(
            FRACTION, "step_size × floor", steps
        )
        return values

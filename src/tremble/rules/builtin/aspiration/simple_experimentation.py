"""Simple experimentation."""

import dataclasses

from tremble.rules.builtin.aspiration.safe_experimentation import SafeExperimentation, adopt
from tremble.rules.primitives import Player
from tremble.rules.theorems import Theorem, slowly_falling


class SimpleExperimentation(SafeExperimentation):
    """Keep a benchmark action and its latest payoff, and adopt any trial that beats it."""

    name = "simple-experimentation"
    traits = dataclasses.replace(
        SafeExperimentation.traits,
        theorem=Theorem("Only equilibria are stable", ("weakly_acyclic",), (slowly_falling("exploration"),)),
    )

    @staticmethod
    def learn(me: Player, action: int, payoff: float) -> None:
        if action == me.benchmark or payoff > me.benchmark_payoff:
            adopt(me, action, payoff)

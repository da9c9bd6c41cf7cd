"""Turning an engine's running totals into the averages of a result."""

from typing import Any, NamedTuple

import numpy as np

from tremble.engine.plan import Plan
from tremble.engine.recording import Arrays
from tremble.games.base import Floats, Game

#: Entries of a run's verdicts.
LAST_GAIN, GAIN_SUM, EQUILIBRIUM_COUNT, FIRST_EQUILIBRIUM = range(4)


def judge(verdicts: Any, gain: float, tolerance: float, step: float, counted: float) -> None:
    """Count a check of one run for equilibrium, which stands for ``counted`` steps from ``step`` on."""
    settled = gain <= tolerance
    verdicts[LAST_GAIN] = gain
    verdicts[FIRST_EQUILIBRIUM] = min(verdicts[FIRST_EQUILIBRIUM], step if settled else np.inf)
    verdicts[GAIN_SUM] += counted * gain
    verdicts[EQUILIBRIUM_COUNT] += counted if settled else 0.0


def listed_gains(game: Game) -> Floats:
    """Empty if the game has no list, and read-only either way, so that compiled code sees one type."""
    gains = np.zeros(0) if game.listed_gains is None else game.listed_gains.view()
    gains.flags.writeable = False
    return gains


class Totals(NamedTuple):
    """Sums over the counted steps so far, each with runs on its first axis."""

    payoffs: Floats
    loads: Floats
    occupancy: Floats
    verdicts: Floats

    def keep_early(self, plan: Plan, out: Arrays) -> None:
        """Call at ``plan.halfway``."""
        counted = plan.halfway - plan.burn_in or np.nan
        out["early_occupancy"][:], out["early_load"][:] = self.occupancy / counted, self.loads / counted
        out["early_welfare"][:] = _welfare(self.payoffs / counted)

    def keep_final(self, plan: Plan, out: Arrays, steps: int) -> None:
        counted = max(steps - plan.burn_in, 0) or np.nan
        out["occupancy"][:], out["mean_load"][:] = self.occupancy / counted, self.loads / counted
        out["mean_payoff"][:] = self.payoffs / counted
        out["mean_welfare"][:] = _welfare(out["mean_payoff"])
        keep_verdicts(plan, out, self.verdicts, steps)


def keep_verdicts(plan: Plan, out: Arrays, verdicts: Floats, steps: int) -> None:
    checked = plan.recording.points[plan.recording.checked]
    sampled = ((checked >= plan.burn_in) & (checked < steps)).sum()
    checks = (max(steps - plan.burn_in, 0) if plan.game.listed_gains is not None else sampled) or np.nan
    first = verdicts[:, FIRST_EQUILIBRIUM]
    out["final_gain"][:] = verdicts[:, LAST_GAIN]
    out["mean_gain"][:] = verdicts[:, GAIN_SUM] / checks
    out["equilibrium_share"][:] = verdicts[:, EQUILIBRIUM_COUNT] / checks
    out["first_equilibrium"][:] = np.where(first < np.inf, first, np.nan)


def _welfare(payoffs: Floats) -> Floats:
    # Summed in the players' order, as the kernels do. NumPy's sum goes pairwise.
    return payoffs.cumsum(axis=1)[:, -1]

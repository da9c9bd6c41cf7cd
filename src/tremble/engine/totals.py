"""Turning an engine's running totals into the averages of a result."""

from typing import NamedTuple

import numpy as np

from tremble.engine.plan import Plan
from tremble.engine.recording import Arrays
from tremble.games import Table
from tremble.games.base import Floats

#: Entries of a run's verdicts.
LAST_GAIN, GAIN_SUM, EQUILIBRIUM_COUNT, FIRST_EQUILIBRIUM = range(4)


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
    checks = (max(steps - plan.burn_in, 0) if isinstance(plan.game, Table) else sampled) or np.nan
    first = verdicts[:, FIRST_EQUILIBRIUM]
    out["final_gain"][:] = verdicts[:, LAST_GAIN]
    out["mean_gain"][:] = verdicts[:, GAIN_SUM] / checks
    out["equilibrium_share"][:] = verdicts[:, EQUILIBRIUM_COUNT] / checks
    out["first_equilibrium"][:] = np.where(first < np.inf, first, np.nan)


def _welfare(payoffs: Floats) -> Floats:
    # Summed in the players' order, as the kernels do. NumPy's sum goes pairwise.
    return payoffs.cumsum(axis=1)[:, -1]

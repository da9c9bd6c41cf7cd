"""Whether a rule still tries other actions at the end of a run."""

import math
from dataclasses import replace

import numpy as np

from tremble.model.plan import Plan, make_plan
from tremble.model.run import SETTINGS
from tremble.studies.runner import Runner

#: A rule has stopped if this share of players keeps to one action through the last quarter of a run.
_STILL_SHARE = 0.9
_FEWEST_STEPS, _PLAYERS_WANTED, _MOST_RECORDED = 100, 100, 20_000_000


def stopped_exploring(runner: Runner, plan: Plan) -> str | None:
    """A caution if it has stopped. The plan's first few runs are played again, with their actions kept."""
    game = plan.game
    # Counts do not tell one player from another.
    if plan.method == "counts":
        return None
    # A plant may keep a state for each of a fixed number of runs.
    runs = min(plan.runs, math.ceil(_PLAYERS_WANTED / game.players)) if game.can_be_probed else plan.runs
    points = min(plan.steps, 100_000, _MOST_RECORDED // (runs * game.players))
    if points < _FEWEST_STEPS or max(game.actions) == 1:
        return None
    every = math.ceil(plan.steps / points)
    settings = {name: getattr(plan, name) for name in SETTINGS}
    settings |= {"runs": runs, "record": "actions", "every": every}
    again = make_plan(game, plan.groups[0].rule, **settings)
    actions = runner.run_one(replace(again, recording=replace(again.recording, scatters=True)))["actions"]
    late = actions.sel(step=slice(plan.steps - plan.steps // 4, None)).values
    still = (late == late[:, :1]).all(axis=1)[:, np.array(game.actions) > 1].mean()
    if still < _STILL_SHARE:
        return None
    checked = f", checked at one in every {every:,}" if every > 1 else ""
    return (
        f"{plan.groups[0].rule.name} has stopped exploring: {still:.0%} of players tried no other action in "
        f"the last {plan.steps // 4:,} steps{checked}. It may not notice if another action becomes better."
    )

"""Running compiled rules against a Python black box, one step of all runs at a time."""

import dataclasses

import numpy as np
import xarray as xr

from tremble.engine.batch import Batch
from tremble.engine.cohorts import plan_cohorts
from tremble.engine.cpu import Progress, bytes_per_run
from tremble.engine.dataset import as_dataset
from tremble.engine.plan import Plan
from tremble.engine.recording import Arrays, allocate
from tremble.errors import BlackBoxError
from tremble.games import BlackBox
from tremble.limits import require_memory


def run(plan: Plan, game: BlackBox, progress: Progress | None) -> xr.Dataset:
    """If the black box fails, or is interrupted, the exception's ``results`` holds the steps before."""
    cohorts = plan_cohorts(plan)
    state = bytes_per_run(plan, cohorts) * plan.runs
    require_memory(state, "The players' state", "Use fewer runs, players or actions.")
    arrays = allocate(game, plan.recording, plan.runs)
    batch = Batch(plan, cohorts, np.arange(plan.runs)[None], arrays, np.zeros(1, dtype=np.bool_))
    batch.compile()
    checks = set(plan.recording.points[plan.recording.checked].tolist())
    informed = np.zeros(game.players, dtype=np.bool_)
    for group in plan.groups:
        informed[group.players] = group.rule.traits.full_information
    played = batch.blocks.actions.copy()

    def ask() -> None:
        profiles = batch.blocks.actions[0].T
        try:
            batch.blocks.payoffs[0] = game.evaluate(profiles).T
            if batch.step in checks or informed.any():
                asked = None if batch.step in checks else informed & (batch.control.revising[0].T > 0)
                batch.native.data.alternatives[:] = game.alternatives_at(profiles, asked)
        except (BlackBoxError, KeyboardInterrupt) as error:
            batch.blocks.actions[:] = played
            error.results = _so_far(batch, arrays)  # type: ignore[union-attr]
            error.add_note(
                f"This was at step {batch.step:,}. The steps before it are in this exception's .results."
            )
            raise
        played[:] = batch.blocks.actions

    if game.reset:
        game.reset()
    while batch.step < plan.steps:
        batch.advance(plan.steps, ask)
        if progress:
            progress(batch.step / plan.steps)
    batch.finish()
    return as_dataset(plan, arrays)


def _so_far(batch: Batch, arrays: Arrays) -> xr.Dataset | None:
    if not batch.step:
        return None
    batch.finish()
    note = f"The runs stopped after {batch.step:,} of {batch.plan.steps:,} steps."
    results = as_dataset(dataclasses.replace(batch.plan, notes=[*batch.plan.notes, note]), arrays)
    results = results.drop_vars(
        ["final_gain", "early_welfare", "early_occupancy"], errors="ignore"
    ).assign_attrs(steps=batch.step)
    return results.sel(step=slice(batch.step - 1)) if "step" in results.dims else results

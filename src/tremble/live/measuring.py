"""What a live agent's rule sees of the payoffs and observations that it is told."""

from typing import Any

import numpy as np

from tremble.arrays import Bools, Floats, Ints
from tremble.errors import PayoffRangeError, TrembleError, finite_array
from tremble.live.cohort import Cohort, Sheet
from tremble.live.inputs import of_agent
from tremble.live.settings import Settings
from tremble.model.player import Field


def measured(settings: Settings, cohort: Cohort, given: Floats, agents: Ints) -> tuple[Floats, Bools]:
    """Payoffs as (..., agent) on the rule's scale, and which were clipped."""
    sensor, (allowed, reason) = cohort.sensor, cohort.limits
    with np.errstate(over="ignore"):
        scaled = sensor.scaled(given)
    seen = np.minimum(np.maximum(scaled, sensor.least), sensor.most)
    if (wrong := ~allowed.holds(seen) & ~np.isnan(given)).any():
        first = np.unravel_index(wrong.argmax(), wrong.shape)
        became = f", rescaled to {scaled[first]:g}" if scaled[first] != given[first] else ""
        raise PayoffRangeError(
            f"{cohort.rule.name} needs payoffs {allowed}{f' ({reason})' if reason else ''}, but was told "
            f"{given[first]:g}{of_agent(settings, agents[first[-1]])}{became}. Make the agent with a "
            "rescale=(low, high) that covers its payoffs, or with from_scenario. For a rare outlier, skip "
            "the step or use clip=True."
        )
    return seen, (scaled < sensor.least) | (scaled > sensor.most)


def observe(
    settings: Settings,
    cohort: Cohort,
    draft: Sheet,
    field: Field,
    given: list[Any],
    lanes: Ints,
    agents: Ints,
) -> None:
    """Set one field in these ``lanes`` of the draft, from an entry for each of their ``agents``."""
    values = finite_array(field.name, given, may_tie=True).T
    if values.shape != draft[field.name][..., lanes].shape:
        kind = "payoff" if field.kind is float else "whole number"
        raise TrembleError(f"{field.name} must be one {kind}{' for each action' if field.length else ''}.")
    if field.kind is float:
        draft[field.name][..., lanes] = measured(settings, cohort, values, agents)[0]
        return
    bound: Any = cohort.actions if field.name.endswith("action") else 2**31
    bound = draft["states"][lanes] if field.name == "profile" and "states" in cohort.values else bound
    if (wrong := (values < 0) | (values >= bound) | (values % 1 != 0)).any():
        raise TrembleError(
            f"{field.name} must be a whole number from 0 to {np.min(bound) - 1:,}, not {values[wrong][0]:g}."
        )
    draft[field.name][..., lanes] = values

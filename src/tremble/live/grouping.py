"""Which agents of a fleet form each cohort, and moving their state when that changes."""

from collections.abc import Iterator

import numpy as np

from tremble.arrays import Arrays
from tremble.engine.cpu.cohorts import distinct_rows
from tremble.errors import TrembleError
from tremble.live import turns
from tremble.live.cohort import Cohort
from tremble.live.settings import Settings, part_of
from tremble.model.player import PlayerSpec
from tremble.rules import Vector
from tremble.rules.ranks import ORDER
from tremble.rules.schedules import FLAT


def cohorts_of(settings: Settings) -> Iterator[Cohort]:
    """Agents share kernels if they have one rule, one number of actions, and vectors of the same lengths."""
    for places, group in settings.bound(1):
        spec = PlayerSpec(group.rule, True, True, (turns.FREEZING,), backs_off=True, orders=group.spec.orders)
        sized = any(isinstance(kind, Vector) and kind.size for kind in spec.state.values())
        sizing = [name for name, each in spec.parameters.items() if each.whole and sized and name != ORDER]
        whole = [group.values[name].terms[FLAT] for name in sizing]
        keys = np.column_stack(np.broadcast_arrays(settings.counts[places], *whole))
        distinct, which = distinct_rows(keys)
        for number, key in enumerate(distinct):
            own = np.flatnonzero(which == number)
            own = own[np.argsort(places[own])]
            yield Cohort(part_of(group, own), spec, places[own], int(key[0]))


def carried_over(before: list[Cohort], cohort: Cohort) -> Arrays:
    """The saved fields of this cohort's agents, wherever they were."""
    fields = {name: cohort.kept[name].copy() for name in cohort.saved}
    for old in before:
        _, here, there = np.intersect1d(cohort.members, old.members, return_indices=True)
        if len(here):
            if old.saved != cohort.saved or any(
                old.kept[n].shape[:-1] != fields[n].shape[:-1] for n in fields
            ):
                raise TrembleError(
                    f"With these values {cohort.rule.name} keeps other fields, so what it has learned could "
                    "not be carried over. Make a new agent."
                )
            for name, values in fields.items():
                values[..., here] = old.kept[name][..., there]
    return fields

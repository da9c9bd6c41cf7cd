"""Compiling a study's later rules in other processes, while this one plays the first.

Numba compiles one function at a time in a process. The others only fill the disk cache, so whatever goes
wrong in them costs nothing but their help.
"""

import contextlib
import dataclasses
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Hashable, Iterable, Iterator

from tremble.compiler.pipelines import Tuned
from tremble.engine.cpu.cohorts import plan_cohorts
from tremble.engine.simulation import available_cores
from tremble.games.base import Game
from tremble.model.plan import Plan
from tremble.results.identity import MadePlan, has_own_learners

#: Starting a process takes about as long as compiling two rules.
_FEWEST_RULES_EACH = 3
_MOST_PROCESSES = 8


class AheadCompiler(contextlib.ExitStack):
    """Its processes start at the first rule that is not in the cache, and end with the ``with`` block."""

    def __init__(self, plans: Iterable[Plan], threads: int, device: str) -> None:
        super().__init__()
        self._spare = min(threads, available_cores(), _MOST_PROCESSES + 1) - 1 if device == "cpu" else 0
        self._later = {
            _without_values(plan): plan
            for plan in plans
            if plan.method != "counts" and not isinstance(plan, MadePlan)
        }

    def prepare(self, plan: Plan) -> None:
        """Call it with each plan, just before that is run."""
        if not self._spare or self._later.pop(_without_values(plan), None) is None or not self._later:
            return
        before = Tuned.compiled
        # If the plan is at fault, running it will say so.
        with contextlib.suppress(Exception):
            plan_cohorts(plan)
            if Tuned.compiled > before:
                # They begin at the far end, and this process stops them when it gets there.
                later = [each for each in reversed(self._later.values()) if not has_own_learners(each)]
                count = min(self._spare, len(later) // _FEWEST_RULES_EACH)
                self._spare = 0
                for first in range(count):
                    self.enter_context(_compiling(later[first::count]))


def _without_values(plan: Plan) -> Hashable:
    """What tells its rules' kernels from others. A new value needs no compiling."""
    return tuple((group.rule.name, *group.rule.describe()) for group in plan.groups)


@contextlib.contextmanager
def _compiling(plans: list[Plan]) -> Iterator[None]:
    with tempfile.TemporaryFile() as jobs:
        # A rule's kernels depend on no more of a game than its actions.
        pickle.dump([dataclasses.replace(each, game=Game(each.game.actions, "")) for each in plans], jobs)
        jobs.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=jobs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
    try:
        yield
    finally:
        process.kill()
        process.wait()


if __name__ == "__main__":
    for job in pickle.load(sys.stdin.buffer):
        plan_cohorts(job)

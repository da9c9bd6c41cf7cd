"""Searching rules' parameters with Optuna, several settings at a time.

The settings of a round are chosen before any is played, so the result is the same on any number of workers.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from tremble.arrays import Progress
from tremble.errors import TrembleError
from tremble.extras import require_extra
from tremble.games import Game
from tremble.model.plan import Plan, make_plan
from tremble.rules import Rule
from tremble.studies.runner import Runner
from tremble.studies.scoring import OBJECTIVES, scored
from tremble.studies.search_space import Range, openings, suggest

_MOST_FINALISTS, _MOST_UNGUIDED, _TRIALS_AT_ONCE = 5, 10, 4
#: A search gives up once it has drawn this many times its trials, most of them refused.
_MOST_DRAWS = 20


@dataclass(frozen=True)
class Seeds:
    sampler: int
    search: int
    final: int
    #: For a score that owes nothing to the search's luck.
    fresh: int


def derived_seeds(seed: int) -> Seeds:
    return Seeds(*np.random.SeedSequence(seed).generate_state(4).tolist())


@dataclass
class Search:
    game: Game
    start: Rule
    ranges: Mapping[str, Range]
    #: The fields of a plan, with its scaling decided.
    settings: Mapping[str, Any]
    objective: str
    trials: int
    seed: int
    #: Each rule tried so far, with its score.
    tried: list[tuple[Rule, float]] = field(default_factory=list)

    @property
    def finalists(self) -> int:
        return min(_MOST_FINALISTS, 1 + self.trials // 4)

    def _plan(self, rule: Rule, seed: int) -> Plan:
        return make_plan(self.game, rule, **{**self.settings, "seed": seed})

    def rounds(self, optuna: Any) -> Generator[list[Plan], list[float], Rule]:
        """Yields plans, is sent their scores, and returns the best rule, which may be ``start``."""
        sign, seeds, steps = OBJECTIVES[self.objective].sign, derived_seeds(self.seed), self.settings["steps"]
        unguided = min(_MOST_UNGUIDED, (self.trials + 1) // 2)
        sampler = optuna.samplers.TPESampler(seed=seeds.sampler, n_startup_trials=unguided)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for opening in openings(self.game, self.start, self.ranges, steps)[: (unguided + 1) // 2]:
            study.enqueue_trial(opening)
        draws = _MOST_DRAWS * self.trials
        while draws and (
            wanted := min(_TRIALS_AT_ONCE if self.tried else unguided, self.trials - len(self.tried))
        ):
            asked: list[tuple[Any, Rule, Plan]] = []
            while draws and len(asked) < wanted:
                trial, draws = study.ask(), draws - 1
                try:
                    rule = suggest(trial, self.start, self.ranges, steps)
                    # All trials share one seed, so that their differences are due to the parameters.
                    asked.append((trial, rule, self._plan(rule, seeds.search)))
                except TrembleError as error:
                    refusal = error
                    # The sampler avoids pruned trials. It ignores failed ones, and so would draw them again.
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            scores = yield [plan for *_, plan in asked]
            for (trial, rule, _), score in zip(asked, scores, strict=True):
                self.tried.append((rule, score))
                study.tell(trial, sign * score)
        if not self.tried:
            raise TrembleError(f"No value in the ranges searched is allowed. {refusal}")
        # The best trial owes some of its lead to luck, so the leaders meet again on other runs.
        leaders = sorted(self.tried, key=lambda each: -sign * each[1])[: self.finalists]
        finalists = [self.start, *(rule for rule, _ in leaders)]
        scores = yield [self._plan(rule, seeds.final) for rule in finalists]
        return finalists[int(np.argmax(sign * np.array(scores)))]


def search_together(searches: Sequence[Search], runner: Runner, progress: Progress | None) -> list[Rule]:
    """Each search's best rule. They have one game and objective, and their rounds are played side by side."""
    game, objective = searches[0].game, searches[0].objective
    played, total = 0, sum(each.trials + each.finalists + 1 for each in searches)

    def score(_: int, results: xr.Dataset) -> float:
        nonlocal played
        played += 1
        if progress:
            progress(played / total)
        return float(scored(game, results, objective)[OBJECTIVES[objective].variable].mean())

    best: dict[int, Rule] = {}
    with _quiet_optuna() as optuna:
        rounds = [each.rounds(optuna) for each in searches]
        waiting = {index: next(each) for index, each in enumerate(rounds)}
        while waiting:
            scores = iter(runner.run([plan for plans in waiting.values() for plan in plans], score))
            for index, plans in list(waiting.items()):
                try:
                    waiting[index] = rounds[index].send([next(scores) for _ in plans])
                except StopIteration as done:
                    best[index] = done.value
                    del waiting[index]
    return [best[index] for index in range(len(searches))]


@contextmanager
def _quiet_optuna() -> Iterator[Any]:
    """Optuna, without the line that it logs for each study and trial."""
    optuna = require_extra("optuna", "tune")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield optuna
    finally:
        optuna.logging.set_verbosity(verbosity)

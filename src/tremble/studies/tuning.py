"""Searching a rule's parameters and schedules for a given horizon."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr

from tremble.disk import FilePath
from tremble.errors import TrembleError, whole_number
from tremble.exact.structure import Structure
from tremble.extras import require_extra
from tremble.files.scenario import Scenario
from tremble.games import BlackBox, Game
from tremble.model.seeds import draw_seed
from tremble.report import terminal
from tremble.report.page import Caution, Grid, Heading, Page
from tremble.report.statistics.estimates import Estimator, ranges_in
from tremble.report.statistics.intervals import Estimate, surely_positive
from tremble.rules import Rule
from tremble.rules.registry import as_rule
from tremble.studies.plant_state import PlantWatch
from tremble.studies.scoring import (
    NO_EQUILIBRIUM,
    OBJECTIVES,
    checked_objective,
    lacks_equilibrium,
    plan_settings,
    recording,
    run_silently,
    why_no_winner,
    with_needed_scaling,
)
from tremble.studies.search_space import Range, ranges_of, suggest

_FINALISTS = 5
#: A search gives up once it has drawn this many times its trials, most of them refused.
_MOST_DRAWS = 20


@dataclass(frozen=True)
class Tuning:
    """The best rule that a search found.

    ``score`` and ``baseline`` come from a seed that the search never used. ``scenario`` repeats ``score``.
    """

    rule: Rule
    objective: str
    score: Estimate
    #: The score of the rule that the search began from.
    baseline: Estimate
    scenario: Scenario
    #: The seed of the whole search, and each rule tried with its score there.
    seed: int
    trials: list[tuple[Rule, float]]
    notes: list[str]
    #: Why no values can be better than others on this game, if that is so. Nothing is then searched.
    no_winner: str | None

    def save(self, path: FilePath) -> None:
        """Write the scenario."""
        self.scenario.save(path)

    def describe(self) -> dict[str, Any]:
        """Plain data, as ``--json`` prints it."""
        return {
            "game": self.scenario.game.name,
            "rule": self.rule.describe(),
            "objective": self.objective,
            "score": asdict(self.score),
            "baseline": asdict(self.baseline),
            "seed": self.seed,
            "trials": len(self.trials),
            "run": dict(self.scenario.settings),
            "notes": self.notes,
            "no_winner": self.no_winner,
        }

    def page(self) -> Page:
        settings, game = self.scenario.settings, self.scenario.game
        columns = ["", OBJECTIVES[self.objective].words.capitalize(), "95% interval"]
        scores = {"Tuned": self.score, "Before tuning": self.baseline}
        rows = [[name, *score.cells] for name, score in scores.items()]
        if self.objective == "welfare":
            columns.append("Payoff per player")
            for row, score in zip(rows, scores.values(), strict=True):
                row.append(f"{score.value / game.players:,.4g}")
        values = [(name, str(value)) for name, value in self.rule.given.items()]
        kind = " (a full-information baseline)" if self.rule.traits.full_information else ""
        improved = any(self.rule is tried for tried, _ in self.trials)
        outcome = "Nothing that was tried beat the values that the search began from."
        search = f"The best of {len(self.trials)} trials, from seed {self.seed}. It is scored"
        if self.no_winner:
            outcome, search = f"There is nothing to tune: {self.no_winner}.", "The values given are scored"
        return [
            Heading(f"{self.rule.name} tuned for {game.name}{kind}"),
            *([] if improved else [outcome]),
            *([Grid(["Parameter", "Value"], values)] if values else []),
            Grid(columns, rows),
            f"{search} on "
            f"{settings['runs']:,} fresh runs of {settings['steps']:,} steps, averaged from step "
            f"{settings['burn_in']:,}.",
            *map(Caution, self.notes),
        ]

    def __repr__(self) -> str:
        return terminal.as_text(self.page())


def tune(
    game: Game,
    rule: Rule | str,
    steps: int = 2000,
    runs: int = 100,
    seed: int | None = None,
    *,
    objective: str = "welfare",
    trials: int = 60,
    over: Sequence[str] | Mapping[str, Range | None] | None = None,
    burn_in: int | None = None,
    progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Tuning:
    """Search a rule's parameters with Optuna, for the best ``objective`` at the end of ``steps`` steps.

    ``objective`` is ``welfare``, ``equilibrium`` or ``gain``, averaged after ``burn_in``, which defaults to
    all but the last 5% of the steps. ``over`` names the parameters to search, or maps them to ranges; by
    default the rule says which. Other keywords are those of `simulate`, with ``rescale`` and ``clip`` as in
    `compare`.
    """
    goal = checked_objective(objective)
    start, steps, trials = as_rule(rule), whole_number("steps", steps, 2), whole_number("trials", trials, 1)
    seed = draw_seed() if seed is None else whole_number("seed", seed, 0)
    seeds = np.random.SeedSequence(seed).generate_state(4).tolist()
    sampler_seed, search_seed, final_seed, fresh_seed = seeds
    # This one is recorded in results, so like a drawn seed it must fit NetCDF-3.
    fresh_seed %= 2**31
    burn_in = steps - max(1, steps // 20) if burn_in is None else burn_in
    record = recording(settings.get("record"), "summary" if objective == "welfare" else "gain")
    settings |= {"steps": steps, "runs": runs, "burn_in": burn_in, "record": record}
    settings = with_needed_scaling(game, start, settings)
    ranges = ranges_of(game, start, over, steps)

    watch, structure, tolerance = PlantWatch(game), Structure(game), float(settings.get("tolerance", 0))
    # Welfare alone is no reason to ask a black box about profiles that nobody plays.
    may_list = objective != "welfare" or not isinstance(game, BlackBox)
    no_winner = why_no_winner(structure, objective, tolerance) if may_list else None

    def play(candidate: Rule, seed: int) -> xr.Dataset:
        with watch.simulation():
            return run_silently(game, candidate, settings | {"seed": seed})

    def score(candidate: Rule, seed: int) -> float:
        return float(play(candidate, seed)[goal.variable].mean())

    tried: list[tuple[Rule, float]] = []
    with _quiet_optuna() as optuna:
        sampler = optuna.samplers.TPESampler(seed=sampler_seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for _ in range(0 if no_winner else _MOST_DRAWS * trials):
            trial = study.ask()
            try:
                candidate = suggest(trial, start, ranges, steps)
                with_needed_scaling(game, candidate, settings)
            except TrembleError as error:
                refusal = error
                # The sampler avoids pruned trials. It ignores failed ones, and so would draw them again.
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                continue
            # All trials share one seed, so that their differences are due to the parameters.
            tried.append((candidate, score(candidate, search_seed)))
            study.tell(trial, goal.sign * tried[-1][1])
            if progress:
                progress(len(tried) / (trials + _FINALISTS))
            if len(tried) == trials:
                break
    if not tried and not no_winner:
        raise TrembleError(f"No value in the ranges searched is allowed. {refusal}")
    # The best trial owes some of its lead to luck, so the leaders meet again on other runs.
    finalists = [candidate for candidate, _ in sorted(tried, key=lambda t: -goal.sign * t[1])[:_FINALISTS]]
    best = max([start, *finalists], key=lambda candidate: goal.sign * score(candidate, final_seed))
    fresh = play(best, fresh_seed)
    before = fresh if best is start else play(start, fresh_seed)
    kept = plan_settings(settings | {"seed": fresh_seed})
    scenario = Scenario(game, best, kept.pop("noise", None), kept)
    notes = fresh.attrs["notes"].splitlines()
    if may_list and objective != "equilibrium" and lacks_equilibrium(structure, tolerance):
        notes.append(NO_EQUILIBRIUM)
    estimators = [Estimator.of(results, ranges_in(game)) for results in (fresh, before)]
    lead = goal.sign * (fresh[goal.variable].values - before[goal.variable].values)
    if best is not start and not surely_positive(lead, max(e.reach(goal.variable) for e in estimators)):
        notes.append("The fresh runs do not show that the tuned values are better. Use more runs or trials.")
    if progress:
        progress(1.0)
    tuned, baseline = (estimator.mean(goal.variable) for estimator in estimators)
    return Tuning(best, objective, tuned, baseline, scenario, seed, tried, notes, no_winner)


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

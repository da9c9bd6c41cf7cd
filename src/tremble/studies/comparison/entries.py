"""The rows of a comparison: its rules, and the plain ways of playing that they are judged against."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from tremble.display import Answer
from tremble.exact.structure import Finding, Structure
from tremble.files.scenario import Scenario
from tremble.games.base import Profile
from tremble.limits import MOST_PLAYERS
from tremble.model.plan import Plan
from tremble.report.statistics import settling
from tremble.report.statistics.intervals import Estimate
from tremble.report.statistics.mixing import judge_mixing
from tremble.results.average_play import MEASURES
from tremble.rules import Rule
from tremble.rules.groups import baseline_notes
from tremble.studies.scoring import OBJECTIVES, Estimates, beyond_theorems, is_noisy, scaling_of, scored

RANDOM, PRESENT, BEST_KNOWN = "random", "present", "best known"
_UNKNOWN = Estimate(math.nan)


@dataclass(frozen=True, kw_only=True)
class Scores(Answer):
    """In the game's own units. What was not measured is NaN."""

    welfare: Estimate
    equilibrium: Estimate = _UNKNOWN
    gain: Estimate = _UNKNOWN
    regret: Estimate = _UNKNOWN
    exploitability: Estimate = _UNKNOWN
    #: Mean welfare over all the steps, so that the cost of learning counts.
    whole_run: Estimate = _UNKNOWN
    #: None if it had not settled.
    time_to_settle: Estimate | None = None


@dataclass(frozen=True, kw_only=True)
class Reference(Scores):
    #: What is played, and how that was found.
    method: str
    profile: Profile | None = None
    #: False for a best known that is only the highest score of those that are being judged.
    independent: bool = True


@dataclass(frozen=True, kw_only=True)
class Entry(Scores):
    """One rule's scores."""

    label: str
    #: With its tuned values, if it was tuned.
    rule: Rule
    #: Simulating it repeats these scores. It has the scaling that the rule's values hold under.
    scenario: Scenario
    theorem: Finding
    depends_on_start: bool | None
    #: Rescaling, clipping, and anything else that qualifies the scores.
    notes: list[str]
    #: The objective in each run, and the mean welfare at each step.
    samples: xr.DataArray
    curve: xr.DataArray
    #: How far beyond ``samples`` another run might lie.
    reach: float
    #: The standard error of the score that comes of sampling all runs at the same steps.
    shared_error: float
    #: The last profile of the run of highest welfare, unless players were only counted.
    best_ending: Profile | None
    #: The whole simulation, if ``record`` was given.
    results: xr.Dataset | None

    @property
    def payoff_based(self) -> bool:
        return not self.rule.traits.observations

    @property
    def shown(self) -> str:
        sees = "full information" if self.rule.traits.full_information else "sees others"
        return self.label if self.payoff_based else f"{self.label} ({sees})"

    @property
    def score(self) -> float:
        return float(self.samples.mean())

    def describe(self) -> dict[str, Any]:
        """Plain data, without the scores, which `Comparison.describe` adds."""
        return {
            "label": self.label,
            "rule": self.rule.describe(),
            "full_information": self.rule.traits.full_information,
            "payoff_based": self.payoff_based,
            **{name: self.scenario.settings[name] for name in ("rescale", "clip")},
            "theorem": {"applies": self.theorem.holds, "evidence": self.theorem.evidence},
            "depends_on_start": self.depends_on_start,
            "notes": self.notes,
        }


def with_measures(results: xr.Dataset, structure: Structure, objective: str) -> xr.Dataset:
    """With regret and exploitability, if they are the objective or the game's table is at hand."""
    if structure.listed and "occupancy" in results:
        return scored(structure.table, results, "regret")
    return scored(structure.game, results, objective) if objective in MEASURES else results


def scores_of(estimates: Estimates) -> dict[str, Any]:
    return {name: estimates.mean(name) for name in OBJECTIVES} | {"whole_run": estimates.whole_run()}


def entry_of(
    label: str,
    plan: Plan,
    settings: Mapping[str, Any],
    results: xr.Dataset,
    structure: Structure,
    objective: str,
) -> Entry:
    """``settings`` are those that ``plan`` was made from, apart from its scaling."""
    game, rule = plan.game, plan.groups[0].rule
    # Its label says if it is a baseline, and the game's notes are the same for every rule.
    known = [*baseline_notes(plan.groups), *game.notes]
    notes = [n.removeprefix(f"{rule.name} ") for n in results.attrs["notes"].splitlines() if n not in known]
    notes = [note[:1].upper() + note[1:] for note in notes]
    if "clipped_share" in results:
        notes.append(f"{float(results['clipped_share'].mean()):.2%} of measurements were clipped.")
    results = with_measures(results, structure, objective)
    estimates, run = Estimates(game, results), {**settings, **scaling_of(plan)}
    return Entry(
        label=label,
        rule=rule,
        scenario=Scenario(game, rule, run.pop("noise", None), run),
        **scores_of(estimates),
        time_to_settle=settling.time_to_settle(results["welfare"]),
        theorem=_theorem(structure, rule, plan),
        depends_on_start=judge_mixing(results).depends_on_start,
        notes=notes,
        samples=results[OBJECTIVES[objective].variable],
        curve=results["welfare"].mean("run"),
        reach=estimates.reach(objective),
        shared_error=estimates.shared_error(objective),
        best_ending=_best_ending(results),
        results=results,
    )


def _theorem(structure: Structure, rule: Rule, plan: Plan) -> Finding:
    if plan.game.players > MOST_PLAYERS:
        return Finding(None if rule.traits.theorem else False, "there are too many players to check one")
    found = structure.covers(rule, noisy=is_noisy(plan.noise), **scaling_of(plan))
    if found.holds is False or not (flaws := beyond_theorems(vars(plan))):
        return found
    return Finding(None, f"{found.evidence}; it is not proved with {' or '.join(flaws)}")


def _best_ending(results: xr.Dataset) -> Profile | None:
    if "final_actions" not in results:
        return None
    return tuple(results["final_actions"].values[results["mean_welfare"].values.argmax()].tolist())

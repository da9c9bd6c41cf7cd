"""Several rules on one game, under the same budget and noise."""

import contextlib
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tremble.engine.simulation import run_plan
from tremble.errors import TrembleError, require_known, whole_number
from tremble.exact.structure import Finding, Structure
from tremble.games import Game
from tremble.model.plan import make_plan
from tremble.model.seeds import draw_seed
from tremble.report import terminal
from tremble.report.page import Caution, Grid, Heading, Page, Picture, yes_no
from tremble.report.plots.figures import compress_if_wide, literal, new_figure, side_legend
from tremble.report.statistics import settling
from tremble.report.statistics.estimates import Estimator, ranges_in
from tremble.report.statistics.intervals import ONE_SIDE, ROUNDING, Estimate, surely_positive
from tremble.report.statistics.mixing import judge_mixing
from tremble.rules import BUILT_IN, BestOfTwo, Rule
from tremble.rules.groups import as_groups, baseline_notes
from tremble.rules.registry import as_rule
from tremble.studies.ahead import compiled_in_turn
from tremble.studies.plant_state import PlantWatch
from tremble.studies.scoring import (
    NO_EQUILIBRIUM,
    OBJECTIVES,
    checked_objective,
    is_noisy,
    lacks_equilibrium,
    part_of,
    plan_settings,
    recording,
    why_no_winner,
    with_needed_scaling,
)

_SCORES = {
    "welfare": "Welfare",
    "equilibrium": "Time at equilibrium",
    "gain": "Gain from the best deviation",
    "time_to_settle": "Steps to settle",
}
_MOST_CURVES = 8
#: Matplotlib's own colours, without its grey, which marks baselines.
_COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C9")
_DASHES = ("-", "--", ":", "-.")


@dataclass(frozen=True)
class Entry:
    """One rule's scores, in the game's own units. ``time_to_settle`` is None if it had not settled."""

    label: str
    rule: Rule
    welfare: Estimate
    equilibrium: Estimate
    gain: Estimate
    time_to_settle: Estimate | None
    theorem: Finding
    depends_on_start: bool | None
    #: Rescaling, clipping, and anything else that qualifies the scores.
    notes: list[str]
    #: The objective in each run, and the mean welfare at each step.
    samples: xr.DataArray
    curve: xr.DataArray
    #: How far beyond ``samples`` another run might lie.
    reach: float
    #: The whole simulation, if ``record`` was given.
    results: xr.Dataset | None

    @property
    def shown(self) -> str:
        return f"{self.label} (full information)" if self.rule.traits.full_information else self.label

    @property
    def _score(self) -> float:
        return float(self.samples.mean())

    @property
    def _theorem_applies(self) -> str:
        return yes_no(self.theorem.holds) if self.rule.traits.theorem else "has none"


@dataclass(frozen=True)
class Comparison:
    """``entries`` are ordered from best to worst on the objective."""

    game: str
    objective: str
    entries: list[Entry]
    #: Why each rule that could not be run was left out.
    skipped: dict[str, str]
    settings: Mapping[str, Any]
    equilibrium_checks: str
    #: Why no rule can be better than another on this game, if that is so.
    no_winner: str | None
    #: Whether the game is known to have no pure equilibrium.
    lacks_equilibrium: bool
    #: How the game was read from its file.
    notes: tuple[str, ...]

    def __getitem__(self, label: str) -> Entry:
        entries = {entry.label: entry for entry in self.entries}
        require_known("label", [label], entries)
        return entries[label]

    @property
    def _contenders(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.rule.traits.full_information] or self.entries

    @property
    def _leaders(self) -> list[Entry]:
        """The contenders that have the highest score."""
        highest = self._contenders[0]._score
        return [entry for entry in self._contenders if math.isclose(entry._score, highest, rel_tol=ROUNDING)]

    @property
    def best(self) -> str | None:
        """The leading payoff-based rule. A full-information baseline counts only if there is no other.

        None if the game lets no rule score better than another, or if different rules all scored the same.
        """
        first, *level = self._leaders
        all_level = len(level) + 1 == len(self._contenders) and any(e.rule != first.rule for e in level)
        return None if self.no_winner or all_level else first.label

    @property
    def tied_with_best(self) -> list[str]:
        """The rules that may be better than ``best``, judged by their differences from it, run by run.

        However many rules there are, the truly best is among these and ``best`` at least 39 times in 40.
        """
        if self.best is None:
            return [entry.label for entry in self._contenders]
        first, *others = self._contenders
        sign = OBJECTIVES[self.objective].sign
        return [
            entry.label
            for entry in others
            if not surely_positive(
                sign * (first.samples.values - entry.samples.values),
                max(first.reach, entry.reach),
                # The best of many owes some of its lead to luck, so the error is shared out (Bonferroni).
                ONE_SIDE / len(others),
            )
        ]

    @property
    def verdict(self) -> str:
        """Which rule won, if any did, in words."""
        words, leaders = OBJECTIVES[self.objective].words, self._leaders
        if self.best is None:
            return f"No rule is best for {words}: {self.no_winner or 'they all scored the same'}."
        close = [label for label in self.tied_with_best if label not in {e.label for e in leaders}]
        within = f" Within sampling error: {', '.join(close)}." if close else ""
        if len(leaders) > 1:
            return f"Tied for {words}: {', '.join(entry.shown for entry in leaders)}.{within}"
        if close:
            return f"No clear winner for {words}, though {leaders[0].shown} leads.{within}"
        return f"Best for {words}: {leaders[0].shown}."

    @property
    def scores(self) -> xr.Dataset:
        """Each score as (rule, statistic), with the statistics ``value``, ``low`` and ``high``."""
        missing, axes = Estimate(math.nan), ("rule", "statistic")
        table = {
            name: (axes, np.array([astuple(getattr(e, name) or missing) for e in self.entries], float))
            for name in _SCORES
        }
        labels = [entry.label for entry in self.entries]
        return xr.Dataset(table, {"rule": labels, "statistic": ["value", "low", "high"]})

    def describe(self) -> dict[str, Any]:
        """Plain data, as ``--json`` prints it."""
        rules = [
            {
                "label": entry.label,
                "rule": entry.rule.describe(),
                "full_information": entry.rule.traits.full_information,
                **{name: getattr(entry, name) and asdict(getattr(entry, name)) for name in _SCORES},
                "theorem": {"applies": entry.theorem.holds, "evidence": entry.theorem.evidence},
                "depends_on_start": entry.depends_on_start,
                "notes": entry.notes,
            }
            for entry in self.entries
        ]
        outcome = "best", "tied_with_best", "verdict", "lacks_equilibrium", "equilibrium_checks"
        head = {name: getattr(self, name) for name in ("game", "objective", *outcome)}
        return {**head, **self.settings, "rules": rules, "skipped": self.skipped}

    def figure(self) -> Figure:
        """Each score with its interval, over the welfare of the best few rules in time."""
        count = len(self.entries)
        figure, grid = new_figure(
            2, 3, width=4, height=2.4 + 0.11 * count, height_ratios=[1 + 0.22 * count, 3]
        )
        for axes, name in zip(grid[0], OBJECTIVES, strict=True):
            self._draw_score(axes, name)
        grid[0, 0].set_yticks(range(count), [literal(e.shown, 44) for e in self.entries], fontsize="small")
        place = grid[1, 0].get_gridspec()[1, :2]
        for axes in grid[1]:
            axes.remove()
        self._draw_curves(figure.add_subplot(place))
        return figure

    def _draw_score(self, axes: Axes, name: str) -> None:
        value, low, high = self.scores[name].values.T
        bars = np.nan_to_num([value - low, high - value]).clip(0)
        for row, entry in enumerate(self.entries):
            colour = "grey" if entry.rule.traits.full_information else "C0"
            axes.errorbar(value[row], row, xerr=bars[:, [row]], marker="o", markersize=4, color=colour)
        axes.set(xlabel=OBJECTIVES[name].words, yticks=range(len(value)), yticklabels=[])
        axes.set_ylim(len(value) - 0.5, -0.5)
        if name != "equilibrium":
            compress_if_wide(axes, value, "x")

    def _draw_curves(self, axes: Axes) -> None:
        leaders, colours, dashes = self.entries[:_MOST_CURVES], iter(_COLOURS), itertools.cycle(_DASHES)
        for entry in leaders:
            baseline = entry.rule.traits.full_information
            colour, dash = ("grey", next(dashes)) if baseline else (next(colours), "-")
            axes.plot(*_smoothed(entry.curve), color=colour, linestyle=dash, linewidth=1.2)
        axes.set(xscale="log", xlabel="steps played", ylabel="mean welfare, smoothed")
        compress_if_wide(axes, np.array([entry.curve for entry in leaders]))
        axes.spines[["top", "right"]].set_visible(False)
        title = (
            f"{'best' if self.best else 'first'} {len(leaders)}" if len(self.entries) > len(leaders) else None
        )
        side_legend(axes, list(axes.lines), [entry.shown for entry in leaders], title, 44)
        axes.get_legend().set_in_layout(False)  # type: ignore[union-attr]

    def page(self, pictures: bool = False) -> Page:
        settings = self.settings
        noise = f", noise {settings['noise']}" if settings["noise"] != "none" else ""
        rows = [
            [
                entry.shown,
                *(getattr(entry, name).compact for name in OBJECTIVES),
                settling.as_text(entry.time_to_settle),
                entry._theorem_applies,
            ]
            for entry in self.entries
        ]
        page: Page = [
            Heading(f"{len(self.entries)} rules on {self.game}"),
            self.verdict,
            f"{settings['runs']:,} runs of {settings['steps']:,} steps, averaged from step "
            f"{settings['burn_in']:,}{noise}, seed {settings['seed']}. Scores are in the game's own units, "
            f"with 95% intervals, and hold for this budget. Equilibrium checks: {self.equilibrium_checks}. "
            f"{settling.DEFINITION}",
            Grid(["Rule", *_SCORES.values(), "Theorem applies"], rows),
        ]
        if pictures:
            caption = "Scores with 95% intervals. Full-information baselines are grey."
            page.append(Picture(self.figure(), caption))
        if self.lacks_equilibrium and self.objective != "equilibrium":
            page.append(Caution(NO_EQUILIBRIUM))
        if unmixed := ", ".join(entry.label for entry in self.entries if entry.depends_on_start):
            caution = "Runs still depend on their start, so that more steps may change the score"
            page.append(Caution(f"{caution}, for: {unmixed}."))
        page += self.notes
        if notes := [(entry.label, " ".join(entry.notes)) for entry in self.entries if entry.notes]:
            page += [Heading("What the rules saw"), Grid(["Rule", "Note"], notes)]
        if self.skipped:
            page += [Heading("Rules that cannot apply"), Grid(["Rule", "Reason"], list(self.skipped.items()))]
        return page + (self._theorems() if pictures else self._open_theorems())

    def _theorems(self) -> Page:
        rows = [
            (entry.label, theorem.conclusion, entry._theorem_applies, entry.theorem.evidence)
            for entry in self.entries
            if (theorem := entry.rule.traits.theorem)
        ]
        return [Heading("Theorems"), Grid(["Rule", "Conclusion", "Applies", "Because"], rows)] if rows else []

    def _open_theorems(self) -> Page:
        rows = [(e.label, e.theorem.evidence) for e in self.entries if e.theorem.holds is None]
        return [Heading("Theorems that may apply"), Grid(["Rule", "What is known"], rows)] if rows else []

    def __repr__(self) -> str:
        return terminal.as_text(self.page())


def _smoothed(curve: xr.DataArray) -> list[Any]:
    """Steps played and welfare, averaged over windows of one width on a logarithmic axis."""
    played = curve["step"].values + 1
    # Counted back from the end, so that the last window is a whole one.
    back = np.floor(20 * np.log10(played[-1] / played))
    _, window, sizes = np.unique(-back, return_inverse=True, return_counts=True)
    return [np.bincount(window, values) / sizes for values in (played, curve.values)]


def compare(
    game: Game,
    rules: Sequence[Rule | str] | Mapping[str, Rule | str] | None = None,
    steps: int = 2000,
    runs: int = 100,
    seed: int | None = None,
    *,
    objective: str = "welfare",
    burn_in: int | None = None,
    progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Comparison:
    """Run each rule with the same budget, seed and noise, and rank them.

    ``rules`` defaults to all the built-in ones; a mapping gives them labels. ``objective`` is ``welfare``,
    ``equilibrium`` or ``gain``, averaged after ``burn_in``, which defaults to half the steps. Other keywords
    are those of `simulate`. Unless ``rescale`` or ``clip`` is given, each is used for the rules that need it.
    With ``record``, each entry keeps its ``results``.
    """
    goal = checked_objective(objective)
    labelled = _labelled(rules)
    steps = whole_number("steps", steps, 1)
    seed = draw_seed() if seed is None else seed
    burn_in = steps // 2 if burn_in is None else burn_in
    settings |= {"steps": steps, "runs": runs, "seed": seed, "burn_in": burn_in}
    asked = settings.pop("record", None)
    needed = ["welfare", "gain"] if game.can_be_probed or objective != "welfare" else ["welfare"]
    # This rule takes any game and payoff, so an error here is in the settings, and no rule's fault.
    with_needed_scaling(game, BestOfTwo(0.5), settings | {"record": needed})
    settings["record"] = recording(asked, *needed)
    watch = PlantWatch(game)
    structure, entries, skipped, scaled = Structure(game), [], {}, {}
    for label, rule in labelled.items():
        try:
            scaled[label] = with_needed_scaling(game, rule, settings)
        except TrembleError as error:
            skipped[label] = str(error)
    plans = [make_plan(game, labelled[label], **plan_settings(own)) for label, own in scaled.items()]
    threads, device = settings.get("threads"), settings.get("device", "cpu")
    with contextlib.closing(compiled_in_turn(plans, threads, device)) as ready:
        for index, ((label, own), plan) in enumerate(zip(scaled.items(), ready, strict=True)):
            with watch.simulation():
                results = run_plan(plan, threads, device, part_of(progress, index, len(plans)))
            entry = _entry(label, labelled[label], own, results, structure, goal.variable)
            entries.append(replace(entry, results=None) if asked is None else entry)
    if not entries:
        raise TrembleError(f"No rule can run on {game.name}. {next(iter(skipped.values()))}")
    # Equal scores are ordered by the rules themselves, and not by where the caller put them.
    entries.sort(key=lambda e: (-goal.sign * e._score, repr(e.rule), e.label))
    shared = {name: results.attrs[name] for name in ("steps", "burn_in", "seed", "noise")}
    return Comparison(
        game=game.name,
        objective=objective,
        entries=entries,
        skipped=skipped,
        settings=shared | {"runs": results.sizes["run"]},
        equilibrium_checks=results["gain"].attrs["method"] if "gain" in results else "none",
        no_winner=why_no_winner(structure, objective, results.attrs["tolerance"]),
        lacks_equilibrium=lacks_equilibrium(structure, results.attrs["tolerance"]),
        notes=game.notes,
    )


def _labelled(rules: Any) -> dict[str, Rule]:
    if isinstance(rules, Mapping):
        labelled = {str(label): as_rule(rule) for label, rule in rules.items()}
    else:
        listed = BUILT_IN if rules is None else [rules] if isinstance(rules, Rule | str | type) else rules
        labelled = {}
        for rule in dict.fromkeys(map(as_rule, listed)):
            labelled[f"{rule!r} #{len(labelled) + 1}" if repr(rule) in labelled else repr(rule)] = rule
    if not labelled:
        raise TrembleError("There are no rules to compare.")
    return labelled


def _entry(
    label: str, rule: Rule, own: Mapping[str, Any], results: xr.Dataset, structure: Structure, variable: str
) -> Entry:
    """``own`` holds the settings that gave this rule's ``results``."""
    # Its label says if it is a baseline, and the game's notes are the same for every rule.
    known = [*baseline_notes(as_groups(rule, structure.game.players)), *structure.game.notes]
    notes = [n.removeprefix(f"{rule.name} ") for n in results.attrs["notes"].splitlines() if n not in known]
    notes = [note[:1].upper() + note[1:] for note in notes]
    if "clipped_share" in results:
        notes.append(f"{float(results['clipped_share'].mean()):.2%} of measurements were clipped.")
    theorem = structure.covers(
        rule, noisy=is_noisy(own.get("noise")), rescale=own["rescale"], clip=own["clip"]
    )
    estimator = Estimator.of(results, ranges_in(structure.game))
    return Entry(
        label,
        rule,
        **{name: estimator.mean(objective.variable) for name, objective in OBJECTIVES.items()},
        time_to_settle=settling.time_to_settle(results["welfare"]),
        theorem=theorem,
        depends_on_start=judge_mixing(results).depends_on_start,
        notes=notes,
        samples=results[variable],
        curve=results["welfare"].mean("run"),
        reach=estimator.reach(variable),
        results=results,
    )

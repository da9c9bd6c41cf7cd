"""What a comparison found: the rules in order, and how sure that is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from tremble.display import Page, Printed, plain
from tremble.errors import require_known
from tremble.report.plots.sketch import Sketch
from tremble.report.statistics.intervals import ONE_SIDE, ROUNDING, Estimate, surely_positive
from tremble.studies.comparison.entries import BEST_KNOWN, PRESENT, RANDOM, Entry, Reference, Scores
from tremble.studies.comparison.figure import sketch
from tremble.studies.comparison.page import page
from tremble.studies.scoring import OBJECTIVES


def ranked(entries: Sequence[Entry], objective: str) -> list[Entry]:
    """From best to worst. Equal scores are ordered by the rules, and not by the caller or by rounding."""
    levels = _levels(sorted(entries, key=lambda entry: -OBJECTIVES[objective].sign * entry.score))
    return [each for level in levels for each in sorted(level, key=lambda e: (repr(e.rule), e.label))]


def _levels(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Neighbours whose scores differ only by rounding, together."""
    rounding = ROUNDING * max(abs(entry.score) for entry in entries)
    levels = [[entries[0]]]
    for entry in entries[1:]:
        if abs(entry.score - levels[-1][-1].score) > rounding:
            levels.append([])
        levels[-1].append(entry)
    return levels


@dataclass(frozen=True, repr=False)
class Comparison(Printed):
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
    #: What to judge the rules against: ``random``, ``best known``, and ``present`` if there is one.
    references: dict[str, Reference]
    #: Whether the game is known to have the same welfare at every profile.
    welfare_is_constant: bool
    #: What welfare measures, such as "power", if the game says.
    quantity: str
    #: The settings that were tried for each rule, or 0 if none was tuned.
    trials: int
    #: A caution, if ``best`` has stopped trying other actions by the end of a run.
    stopped_exploring: str | None = None

    _fields = (
        *("game", "objective", "best", "tied_with_best", "verdict", "stopped_exploring", "lacks_equilibrium"),
        *("equilibrium_checks", "trials", "quantity", "skipped"),
    )

    def __getitem__(self, label: str) -> Entry:
        entries = {entry.label: entry for entry in self.entries}
        require_known("label", [label], entries)
        return entries[label]

    @property
    def _contenders(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.payoff_based] or self.entries

    @property
    def _leaders(self) -> list[Entry]:
        """The contenders that have the highest score."""
        return _levels(self._contenders)[0]

    @property
    def best(self) -> str | None:
        """The leading payoff-based rule. A rule that sees more counts only if there is no other.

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
                math.hypot(first.shared_error, entry.shared_error),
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

    def share_of_gap(self, row: str | Scores) -> Estimate | None:
        """Welfare on a scale from random play, at 0, to the best known, at 1.

        None if those are level, or if nothing is known to be as good as the best of the rules.
        """
        if not self.references[BEST_KNOWN].independent:
            return None
        bottom, top = (self.references[name].welfare.value for name in (RANDOM, BEST_KNOWN))
        if top - bottom <= ROUNDING * max(abs(top), abs(bottom)) or self.welfare_is_constant:
            return None
        return self._welfare_from(row, bottom, top - bottom)

    def against_present(self, row: str | Scores) -> Estimate | None:
        """The relative change in `quantity` from the present setting, or None if there is none to go by.

        Where welfare is negative it is a cost, so that a saving is below 0.
        """
        present = self.references[PRESENT].welfare.value if PRESENT in self.references else 0.0
        return self._welfare_from(row, present, present) if present else None

    def _welfare_from(self, row: str | Scores, origin: float, unit: float) -> Estimate:
        welfare = (self[row] if isinstance(row, str) else row).welfare
        value, *ends = ((each - origin) / unit + 0.0 for each in astuple(welfare) if each is not None)
        return Estimate(value, *sorted(ends))

    def _estimates(self, row: Scores) -> dict[str, Estimate | None]:
        own = {name: getattr(row, name) for name in (*OBJECTIVES, "whole_run", "time_to_settle")}
        return own | {"share_of_gap": self.share_of_gap(row), "against_present": self.against_present(row)}

    @property
    def scores(self) -> xr.Dataset:
        """Each score as (rule, statistic), with the statistics ``value``, ``low`` and ``high``."""
        missing, axes = Estimate(math.nan), ("rule", "statistic")
        rows = [self._estimates(entry) for entry in self.entries]
        table = {
            name: (axes, np.array([astuple(row[name] or missing) for row in rows], float)) for name in rows[0]
        }
        labels = [entry.label for entry in self.entries]
        return xr.Dataset(table, {"rule": labels, "statistic": ["value", "low", "high"]})

    def describe(self) -> dict[str, Any]:
        """Plain data, as ``--json`` prints it."""
        rules = [entry.describe() | plain(self._estimates(entry)) for entry in self.entries]
        references = {
            name: {"method": row.method, **plain(self._estimates(row))}
            for name, row in self.references.items()
        }
        return {**super().describe(), **self.settings, "rules": rules, "references": references}

    def figure(self) -> Figure:
        """Each score with its interval, over the welfare of the best few rules in time."""
        return self._sketch().figure()

    def _sketch(self) -> Sketch:
        return sketch(self)

    def page(self, pictures: bool = False) -> Page:
        return page(self, pictures)

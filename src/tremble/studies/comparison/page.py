"""A comparison in words and tables."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING

from tremble.display import Caution, Grid, Heading, Page, Picture, yes_no
from tremble.report.statistics import settling
from tremble.report.statistics.intervals import Estimate
from tremble.results.average_play import MEASURES
from tremble.studies.comparison.entries import BEST_KNOWN, PRESENT, Entry, Scores
from tremble.studies.scoring import NO_EQUILIBRIUM

if TYPE_CHECKING:
    from tremble.studies.comparison.ranking import Comparison

_TITLES = {
    "equilibrium": "Time at equilibrium",
    "gain": "Gain from the best deviation",
    "regret": "Regret",
    "exploitability": "Exploitability",
}


def page(found: Comparison, pictures: bool) -> Page:
    settings = found.settings
    noise = f", noise {settings['noise']}" if settings["noise"] != "none" else ""
    tuned = f" Each rule was first tuned in {found.trials:,} trials, on other seeds." if found.trials else ""
    tables = [_welfare_table(found), _play_table(found)]
    parts: Page = [
        Heading(f"{len(found.entries)} rules on {found.game}"),
        found.verdict + _standing(found),
        *map(Caution, _cautions_on_the_winner(found)),
        f"{settings['runs']:,} runs of {settings['steps']:,} steps, averaged from step "
        f"{settings['burn_in']:,}{noise}, seed {settings['seed']}.{tuned} Scores are in the game's own "
        "units, with 95% intervals, and hold for this budget.",
        *(part for table in (tables if found.objective == "welfare" else tables[::-1]) for part in table),
    ]
    if pictures:
        caption = "Scores with 95% intervals."
        if not all(entry.payoff_based for entry in found.entries):
            caption += " Rules that see more than their own payoffs are grey."
        parts.append(Picture(found.figure(), caption))
    if found.lacks_equilibrium and found.objective not in MEASURES:
        advice = "To judge how near each comes to a mixed equilibrium, rank by exploitability."
        parts.append(Caution(advice if found.objective == "equilibrium" else f"{NO_EQUILIBRIUM} {advice}"))
    if unmixed := ", ".join(entry.label for entry in found.entries if entry.depends_on_start):
        caution = "Runs still depend on their start, so that more steps may change the score"
        parts.append(Caution(f"{caution}, for: {unmixed}."))
    parts += found.notes
    if found.trials:
        rows = [(entry.label, repr(entry.rule)) for entry in found.entries]
        parts += [Heading("Values after tuning"), Grid(["Rule", "As it was scored"], rows)]
    sharing: dict[str, list[str]] = {}
    for entry in found.entries:
        sharing.setdefault(" ".join(entry.notes), []).append(entry.label)
    if notes := [(", ".join(labels), note) for note, labels in sharing.items() if note]:
        advice = (
            "A rule's scores hold with that scaling, which its scenario keeps. --out writes the winner's."
        )
        parts += [Heading("What the rules saw"), Grid(["Rule", "Note"], notes), advice]
    if found.skipped:
        parts += [Heading("Rules that cannot apply"), Grid(["Rule", "Reason"], list(found.skipped.items()))]
    return parts + (_theorems(found) if pictures else _open_theorems(found))


def _quantity(found: Comparison) -> str:
    return found.quantity or ("welfare" if found.references[PRESENT].welfare.value > 0 else "cost")


def _percent(share: Estimate | None, sign: str = "") -> str:
    if share is None:
        return ""
    # A change that is far smaller than the whole still needs its digits.
    return f"{100 * share.value:{sign}{'.2g' if 0 < abs(share.value) < 0.001 and sign else ',.1f'}}%"


def _standing(found: Comparison) -> str:
    if found.best is None or found.objective != "welfare":
        return ""
    change, share = found.against_present(found.best), found.share_of_gap(found.best)
    parts = []
    if change:
        parts.append(f"gives {_percent(change, '+')} {_quantity(found)} against the present setting")
    if share:
        parts.append(f"closes {_percent(share)} of the gap from random play to the best known")
    who = "It" if not found.tied_with_best else found.best
    return f" {who} {', and '.join(parts)}." if parts else ""


def _cautions_on_the_winner(found: Comparison) -> list[str]:
    cautions = [found.stopped_exploring] if found.stopped_exploring else []
    if found.best is None or found.objective != "welfare":
        return cautions
    best = found[found.best]
    for name, row in found.references.items():
        if name != BEST_KNOWN and _surely_above(row.welfare, best.welfare):
            beaten = "the present setting" if name == PRESENT else "random play"
            cautions.append(f"Even {best.label} does worse than {beaten}.")
    peers = [entry for entry in found.entries if entry.payoff_based == best.payoff_based]
    quickest = max(peers, key=lambda entry: entry.whole_run.value)
    if _surely_above(quickest.whole_run, best.whole_run):
        cautions.append(
            f"Over the whole run, with the cost of learning, {quickest.label} does better. To rank by that, "
            "use burn_in=0 (--burn-in 0)."
        )
    return cautions


def _surely_above(first: Estimate, second: Estimate) -> bool:
    low = first.value if first.low is None else first.low
    return second.high is not None and low > second.high


def _rows(found: Comparison) -> list[tuple[str, Scores]]:
    references = [(f"[{name}]", row) for name, row in found.references.items()]
    return [*((entry.shown, entry) for entry in found.entries), *references]


def _text(row: Scores, name: str) -> str:
    estimate: Estimate = getattr(row, name)
    return "" if math.isnan(estimate.value) and not isinstance(row, Entry) else estimate.compact


def _welfare_table(found: Comparison) -> Page:
    rows = _rows(found)
    columns = {"Rule": [name for name, _ in rows], "Welfare": [_text(row, "welfare") for _, row in rows]}
    if PRESENT in found.references:
        changes = [_percent(found.against_present(row), "+") for _, row in rows]
        columns[f"Change in {_quantity(found)}"] = changes
    columns["Share of the gap"] = [_percent(found.share_of_gap(row)) for _, row in rows]
    if found.settings["burn_in"]:
        columns["Whole run"] = [_text(row, "whole_run") for _, row in rows]
    columns["Steps to settle"] = [settling.as_text(entry.time_to_settle) for entry in found.entries]
    meanings = " ".join(f"[{name}]: {row.method}." for name, row in found.references.items())
    if not found.references[BEST_KNOWN].independent:
        meanings += " How much better play could be is unknown, unless you give best_known (--best-known)."
    return [_grid(columns), f"{meanings} {settling.DEFINITION}"]


def _play_table(found: Comparison) -> Page:
    mixing = found.lacks_equilibrium or found.objective in MEASURES
    names = [name for name in _TITLES if mixing or name not in MEASURES]
    # The best known is best only in welfare.
    rows = [(name, row) for name, row in _rows(found) if row is not found.references[BEST_KNOWN]]
    columns = {"Rule": [name for name, _ in rows]}
    columns |= {_TITLES[name]: [_text(row, name) for _, row in rows] for name in names}
    columns["Theorem applies"] = [_theorem_applies(entry) for entry in found.entries]
    how = found.entries[0].samples.attrs["method"] if found.objective in MEASURES else ""
    checks = f"Equilibrium checks: {found.equilibrium_checks}."
    return [_grid(columns), f"{checks} {_TITLES[found.objective]} is {how}." if how else checks]


def _grid(columns: dict[str, list[str]]) -> Grid:
    """Short columns are padded, and empty ones left out."""
    kept = {title: cells for title, cells in columns.items() if any(cells)}
    return Grid(list(kept), list(itertools.zip_longest(*kept.values(), fillvalue="")))


def _theorem_applies(entry: Entry) -> str:
    return yes_no(entry.theorem.holds) if entry.rule.traits.theorem else "has none"


def _theorems(found: Comparison) -> Page:
    rows = [
        (entry.label, theorem.conclusion, _theorem_applies(entry), entry.theorem.evidence)
        for entry in found.entries
        if (theorem := entry.rule.traits.theorem)
    ]
    return [Heading("Theorems"), Grid(["Rule", "Conclusion", "Applies", "Because"], rows)] if rows else []


def _open_theorems(found: Comparison) -> Page:
    rows = [(e.label, e.theorem.evidence) for e in found.entries if e.theorem.holds is None]
    return [Heading("Theorems that may apply"), Grid(["Rule", "What is known"], rows)] if rows else []

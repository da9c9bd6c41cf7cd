"""Everything exact that can be said of one schedule: what ``tremble converge`` says."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import xarray as xr

from tremble.arrays import Progress
from tremble.display import Caution, Grid, Heading, Page, plain
from tremble.errors import TooLargeError, TrembleError
from tremble.exact.answers import EXACT
from tremble.exact.bounds import PublishedBounds
from tremble.exact.cooled.verdict import BEST, Cooling, cooling, rules_text
from tremble.exact.evolution import Start, convergence
from tremble.exact.rule_analyses import analyses_of
from tremble.games import Game
from tremble.model.measurement import Rescale
from tremble.rules import Rule
from tremble.rules.groups import Rules

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass
class FollowedSchedule:
    """One schedule, followed exactly, beside all else that is known of it."""

    curve: xr.Dataset
    #: The steps to list. The curve may have more, for a plot.
    steps: list[int]
    bounds: PublishedBounds | None = None
    cooling: Cooling | None = None
    #: The same rule under better schedules, by name.
    better: dict[str, tuple[Rules, xr.Dataset]] = field(default_factory=dict)

    def describe(self) -> dict[str, Any]:
        def facts(curve: xr.Dataset) -> dict[str, Any]:
            about = {name: curve.attrs[name] for name in ("rule", "method")}
            listed = curve.sel(step=self.steps)
            return about | {str(name): plain(listed[name]) for name in ("step", *listed)}

        data = facts(self.curve) | {"cooling": plain(self.cooling)}
        data["better"] = {name: facts(curve) for name, (_, curve) in self.better.items()}
        return data | {"published": self.bounds.describe()} if self.bounds else data

    def page(self) -> Page:
        about = self.curve.attrs
        page: Page = [Heading(f"{about['rule']} on {about['game']}")]
        page += [
            *(self.cooling.verdict() if self.cooling else []),
            *map(Caution, about["notes"].strip().splitlines()),
        ]
        columns = {
            "D(t)": self.curve["distance"],
            "Chance of a stable state": self.curve["stable_probability"],
        }
        columns |= {f"D(t), {name}": curve["distance"] for name, (_, curve) in self.better.items()}
        digits = 9 if about["method"] == EXACT else 6
        rows = [
            [f"{step:,}", *(f"{column.sel(step=step).item():.{digits}g}" for column in columns.values())]
            for step in self.steps
        ]
        page += [
            Grid(["Step", *columns], rows),
            f"Method: {about['method']}, on the {about['chain'].removeprefix('exact ')}.",
        ]
        if self.cooling:
            page += self.cooling.details()
        page += [
            f"The {name}: {rules_text(rules)}." for name, (rules, _) in self.better.items() if name != BEST
        ]
        return [*page, *self.bounds.page()] if self.bounds else page


def figure(schedules: Mapping[str, FollowedSchedule]) -> "Figure":
    """Each schedule by its label, and the better schedules."""
    from tremble.report.plots.schedules import convergence_sketch

    curves = {}
    exponents = dict[str, float | None]()
    for label, followed in schedules.items():
        curves[label] = followed.curve
        curves |= {name: curve for name, (_, curve) in followed.better.items()}
        if followed.cooling:
            exponents |= {label: followed.cooling.exponent, BEST: followed.cooling.best_exponent}
    return convergence_sketch(curves, exponents).figure()


def follow(
    game: Game,
    rule: Rules,
    listed: list[int],
    steps: list[int],
    *,
    accuracy: float,
    with_better: bool,
    budget: int | None,
    progress: Progress | None,
    start: Start = None,
    rescale: Rescale = False,
) -> FollowedSchedule:
    """The curves have ``steps``, which include those to be ``listed``.

    ``with_better`` follows the best schedule too, and the one that is best after ``budget`` steps.
    """
    curve = convergence(game, rule, steps, start=start, rescale=rescale, progress=progress)
    followed = FollowedSchedule(curve, listed)
    if isinstance(rule, Rule) and (published := analyses_of(game, rule).bounds):
        followed.bounds = published(game, rule, listed, accuracy)
    if not curve.attrs["scheduled"] and budget is None:
        return followed
    try:
        followed.cooling = found = cooling(game, rule, start=start, rescale=rescale)
    except TooLargeError as error:
        if budget is not None:
            raise
        curve.attrs["notes"] += f"\nWhether this schedule freezes play is not known. {error}"
        return followed
    better = {}
    if with_better:
        # The page says why, if there is no best schedule.
        with contextlib.suppress(TrembleError):
            better[BEST] = found.rule
        if budget is not None:
            better[f"best for {budget:,} steps"] = found.rule_for(budget, progress)
    for name, other in better.items():
        curve = convergence(game, other, steps, start=start, rescale=rescale, progress=progress)
        followed.better[name] = other, curve
    return followed

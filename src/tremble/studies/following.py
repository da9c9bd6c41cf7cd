"""Everything exact that can be said of one schedule."""

import contextlib
from dataclasses import dataclass

from tremble.arrays import Progress
from tremble.errors import TooLargeError, TrembleError
from tremble.exact.cooled.verdict import BEST, cooling
from tremble.exact.evolution import Start, convergence
from tremble.exact.rule_analyses import analyses_of
from tremble.games import Game
from tremble.model.measurement import Rescale
from tremble.report.convergence import Course
from tremble.rules import Rule
from tremble.rules.groups import Rules


@dataclass(frozen=True)
class Wish:
    """What ``tremble converge`` is asked for."""

    listed: list[int]
    #: The steps of the curves, which include those that are listed.
    steps: list[int]
    #: For the published count of iterations.
    accuracy: float
    #: Whether to follow better schedules too, and the steps that one of them should be best for.
    better: bool
    budget: int | None


def follow(
    game: Game,
    rule: Rules,
    wish: Wish,
    progress: Progress | None,
    start: Start = None,
    rescale: Rescale = False,
) -> Course:
    curve = convergence(game, rule, wish.steps, start=start, rescale=rescale, progress=progress)
    course = Course(curve, wish.listed)
    if isinstance(rule, Rule) and (published := analyses_of(game, rule).bounds):
        course.bounds = published(game, rule, wish.listed, wish.accuracy)
    if not curve.attrs["scheduled"] and wish.budget is None:
        return course
    try:
        course.cooling = found = cooling(game, rule, start=start, rescale=rescale)
    except TooLargeError as error:
        if wish.budget is not None:
            raise
        curve.attrs["notes"] += f"\nWhether this schedule freezes play is not known. {error}"
        return course
    better = {}
    if wish.better:
        # The page says why, if there is no best schedule.
        with contextlib.suppress(TrembleError):
            better[BEST] = found.rule
        if wish.budget is not None:
            better[f"best for {wish.budget:,} steps"] = found.rule_for(wish.budget, progress)
    for name, other in better.items():
        followed = convergence(game, other, wish.steps, start=start, rescale=rescale, progress=progress)
        course.better[name] = other, followed
    return course

"""The commands ``flow``, ``wait`` and ``fixation``."""

import dataclasses
import math
from typing import Annotated

from typer import Option

import tremble
from tremble import exact
from tremble.cli.options import GameFlags, Json, Picture, Rescale, RuleFlags, exact_study, with_flags
from tremble.cli.output import emit, write_plot
from tremble.display import Caution, Heading, Page, exp_text


def _opening(scenario: "tremble.Scenario", notes: list[str]) -> Page:
    return [Heading(f"{scenario.rule} on {scenario.game.name}"), *map(Caution, notes)]


@with_flags
def flow(
    source: GameFlags,
    learning: RuleFlags,
    rescale: Rescale = None,
    picture: Picture = None,
    as_json: Json = False,
) -> None:
    """Find the rest points of a rule's mean dynamics, and draw its phase portrait."""

    scenario, settings, notes = exact_study(source, learning, rescale=rescale)
    dynamics = exact.mean_dynamics(scenario.game, scenario.rule, **settings)
    page = _opening(scenario, notes) + dynamics.rest_point_table()
    write_plot(dynamics, picture)
    emit(as_json, dynamics, page, picture)


@with_flags
def wait(
    source: GameFlags,
    learning: RuleFlags,
    until: Annotated[
        str | None,
        Option(
            metavar="CONDITION", help="equilibrium, the default; consensus; or such as 'counts[1] >= 900'."
        ),
    ] = None,
    start: Annotated[
        str | None, Option(metavar="A,B,...", help="Start at this profile, or these counts.")
    ] = None,
    rescale: Rescale = None,
    as_json: Json = False,
) -> None:
    """Find exactly how many steps it takes, on average, to meet a condition."""

    scenario, settings, notes = exact_study(source, learning, until=until, start=start, rescale=rescale)
    until = settings.setdefault("until", "equilibrium")
    if until == "equilibrium" and scenario.settings.get("tolerance"):
        notes.append("The scenario's tolerance is left out. This is for an exact equilibrium.")
    log = exact.waiting_time(scenario.game, scenario.rule, log=True, **settings)
    page = _opening(scenario, notes)
    never = log == float("inf")
    page.append(
        f"Play may never reach {until}."
        if never
        else f"The mean step of the first {until} is {exp_text(log)}."
    )
    emit(as_json, {"until": until, "steps": None if log > 709 else math.exp(log), "log_steps": log}, page)


@with_flags
def fixation(
    source: GameFlags,
    learning: RuleFlags,
    mutant: Annotated[
        str, Option(metavar="ACTION", help="The one player's action: a name or an index.")
    ] = "0",
    resident: Annotated[str, Option(metavar="ACTION", help="The action of all the others.")] = "1",
    rescale: Rescale = None,
    as_json: Json = False,
) -> None:
    """Find exactly the chance that one mutant takes over a population, and how long that takes."""
    scenario, settings, notes = exact_study(source, learning, rescale=rescale)
    labels = scenario.game.labels(0)
    actions = [int(each) if each.isdecimal() and each not in labels else each for each in (mutant, resident)]
    found = exact.fixation(scenario.game, scenario.rule, *actions, **settings)
    found = dataclasses.replace(found, notes=found.notes + notes)
    emit(as_json, found, found.page())

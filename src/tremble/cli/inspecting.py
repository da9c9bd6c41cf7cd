"""The command ``inspect``."""

from typing import Annotated

from typer import Option

from tremble.cli.options import GameFlags, Json, profile_from, with_flags
from tremble.cli.output import emit


@with_flags
def inspect(
    source: GameFlags,
    profile: Annotated[
        str | None, Option(metavar="A,B,...", help="Check this profile, in a game of any size.")
    ] = None,
    tolerance: Annotated[float, Option(help="A gain up to this still counts as equilibrium.")] = 0.0,
    mixed: Annotated[
        bool, Option("--mixed", help="List the mixed equilibria of two players, also past 8 actions each.")
    ] = False,
    logit: Annotated[
        float | None,
        Option(metavar="TEMPERATURE", help="Find a logit equilibrium, or at 0 a Nash equilibrium."),
    ] = None,
    correlated: Annotated[
        bool, Option("--correlated", help="Find the best and worst correlated and coarse equilibria.")
    ] = False,
    optimum: Annotated[
        bool,
        Option("--optimum", help="Find the highest welfare and the price of anarchy, in a large game too."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Describe a game: its size, payoff range, equilibria and structure."""
    scenario = source.scenario()

    from tremble.report.inspection import Inspection

    found = Inspection(scenario.game, tolerance)
    # A mistake in the profile is refused before any search.
    checked = None if profile is None else profile_from(profile, scenario)
    if optimum:
        found.add_optimum()
    if checked is not None:
        found.add_profile(checked)
    if mixed or found.is_small:
        found.add_mixed()
    if logit is not None:
        found.add_logit(logit)
    if correlated:
        found.add_correlated()
    emit(as_json, found, found.page())

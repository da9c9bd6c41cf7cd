"""The command ``inspect``."""

from typing import Annotated, Any

from typer import Option

from tremble.cli.options import GameFlags, Json, emit, profile_from, with_flags


@with_flags
def inspect(
    source: GameFlags,
    profile: Annotated[
        str | None, Option(metavar="A,B,...", help="Check this profile, in a game of any size.")
    ] = None,
    tolerance: Annotated[float, Option(help="A gain up to this still counts as equilibrium.")] = 0.0,
    as_json: Json = False,
) -> None:
    """Describe a game: its size, payoff range, pure equilibria and structure."""
    scenario = source.scenario()

    from tremble.exact.structure import Structure
    from tremble.report import inspection

    facts: dict[str, Any] = inspection.game_facts(Structure(scenario.game), tolerance)
    if profile is not None:
        facts["profile"] = inspection.profile_facts(scenario.game, profile_from(profile, scenario), tolerance)
    emit(as_json, facts, inspection.game_page(scenario.game, facts))

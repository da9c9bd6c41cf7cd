"""The games that tables describe, and the keys that say how to read them."""

import os
from pathlib import Path
from typing import Any

from tremble.files import schema
from tremble.files.load_tables import listed_demand_response, load_demand_response
from tremble.games import Game

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")


class DemandResponseGame(schema.Section):
    loads: str
    prices: str | None = None
    day: Any = None
    decimal: str | None = None
    loads_sheet: str | None = None
    prices_sheet: str | None = None
    shift_minutes: int | None = None
    steepness: schema.Number | None = None


class ListedDemandResponseGame(schema.Section):
    appliances: list[str]
    times: list[str]
    loads: list[list[schema.Number]]
    earliest: list[str] | None = None
    latest: list[str] | None = None
    prices: list[schema.Number] | None = None
    price_times: list[str] | None = None
    shift_minutes: int | None = None
    steepness: schema.Number | None = None


def table_game(source: Any, /, **keys: Any) -> Game:
    """The game in a table that was passed as GAME."""
    given = {"loads": source, **keys}
    return demand_response_game(
        {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in given.items() if v is not None},
        Path(),
    )


def demand_response_game(table: dict[str, Any], folder: Path) -> Game:
    """The game of a scenario's ``[game]`` table, whose paths are relative to ``folder``."""
    if isinstance(table.get("loads"), list):
        return listed_demand_response(**schema.checked(ListedDemandResponseGame, table, "[game]"))
    arguments = schema.checked(DemandResponseGame, table, "[game]")
    paths = {key: folder / arguments[key] for key in arguments.keys() & {"loads", "prices"}}
    return load_demand_response(**arguments | paths)

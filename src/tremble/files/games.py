"""The game of a catalogue name, or of any file but a scenario."""

import tokenize
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tremble.arrays import Progress
from tremble.disk import FilePath, read_text, reading
from tremble.errors import TrembleError, unknown_name
from tremble.files import nfg, schema
from tremble.files.graphs import GRAPH_SUFFIXES, load_graph
from tremble.files.table_games import SHEET_SUFFIXES, table_game
from tremble.files.tntp import load_routing
from tremble.files.world_keys import with_world
from tremble.games import CATALOGUE, Game, Table, catalogue

TABLE_SUFFIXES = (".nfg", ".npy")
SCENARIO_SUFFIXES = (".toml", ".nc")
_SUFFIXES = (*TABLE_SUFFIXES, *SCENARIO_SUFFIXES, *SHEET_SUFFIXES, *GRAPH_SUFFIXES, ".tntp")
_ENDINGS = f"A file's name must end in {', '.join(_SUFFIXES)}."


def named_game(source: FilePath, parameters: Mapping[str, Any], progress: Progress | None = None) -> Game:
    """A catalogue game, or that of a file other than a scenario."""
    if str(source) in CATALOGUE:
        return with_world(parameters, lambda keys: catalogue.get(str(source), **keys))
    if Path(source).suffix.lower() not in (*_SUFFIXES, ".efg"):
        raise TrembleError(f"{unknown_name('game', str(source), CATALOGUE)} {_ENDINGS}")
    return with_world(parameters, lambda keys: read_game(source, keys, progress))


def read_game(path: FilePath, keys: Mapping[str, Any], progress: Progress | None = None) -> Game:
    """The game of a file other than a scenario. ``keys`` say how to read it."""
    suffix = Path(path).suffix.lower()
    if suffix in SHEET_SUFFIXES:
        return table_game(path, **keys)
    if suffix in GRAPH_SUFFIXES:
        return load_graph(path, keys)
    if suffix == ".tntp":
        settings = schema.checked(schema.RoutingFile, schema.given(keys), "a road network's settings")
        return load_routing(path, **settings, progress=progress)
    if suffix == ".efg":
        raise TrembleError(f"{path}: {nfg.EXTENSIVE_FORM}")
    if suffix not in TABLE_SUFFIXES:
        raise TrembleError(f"Cannot read a game from {path}. {_ENDINGS}")
    if keys:
        raise TrembleError(f"{path} is a table, so it has no parameter {next(iter(keys))!r}.")
    return load_table(path)


def load_table(path: FilePath) -> Table:
    """A game from an ``.nfg`` or ``.npy`` file."""
    with reading(path):
        if Path(path).suffix.lower() == ".npy":
            game = Table(_mapped_array(path), name=Path(path).stem)
            order = "The last axis gives each player's payoff."
        else:
            game = nfg.parse(read_text(path))
            game.name = game.name or Path(path).stem
            players = [repr(game.player_name(player)) for player in range(game.players)]
            order = f"Its players, in order, are {', '.join(players)}."
    game.notes = (f"Read a {' × '.join(map(str, game.actions))} table from {Path(path).name}. {order}",)
    return game


def _mapped_array(path: FilePath) -> Any:
    try:
        # Mapping allocates nothing, whatever size the header claims, and refuses pickled objects.
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise TrembleError(f"This is not a whole .npy file of numbers ({error}).") from None

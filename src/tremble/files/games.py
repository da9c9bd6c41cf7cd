"""Loading and saving games."""

import math
import tokenize
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tremble.disk import FilePath, read_text, reading, replacing, write_text
from tremble.errors import TrembleError, unknown_name
from tremble.files import nfg
from tremble.files.table_games import SHEET_SUFFIXES, table_game
from tremble.games import CATALOGUE, Game, Table, catalogue
from tremble.limits import require_memory, require_table_size

TABLE_SUFFIXES = (".nfg", ".npy")
SCENARIO_SUFFIXES = (".toml", ".nc")


def load_game(source: FilePath, /, *, plugins: Mapping[str, Any] | None = None, **parameters: Any) -> Game:
    """A game from the catalogue, an ``.nfg`` or ``.npy`` file, a scenario, results, or a table of loads.

    ``parameters`` are those of a catalogue game, a scenario's game or a table of loads. ``plugins`` maps
    names to the functions that a scenario may refer to.
    """
    suffix = Path(source).suffix.lower()
    if suffix in SCENARIO_SUFFIXES:
        from tremble.files.scenario import Scenario

        return Scenario.load(source, plugins=plugins, game_parameters=parameters).game
    if suffix in TABLE_SUFFIXES:
        if parameters:
            raise TrembleError(f"{source} is a table, so it has no parameter {next(iter(parameters))!r}.")
        return load_table(source)
    if suffix in SHEET_SUFFIXES:
        return table_game(source, **parameters)
    if str(source) in CATALOGUE:
        return catalogue.get(str(source), **parameters)
    endings = ", ".join(TABLE_SUFFIXES + SCENARIO_SUFFIXES + SHEET_SUFFIXES)
    raise TrembleError(f"{unknown_name('game', str(source), CATALOGUE)} A file's name must end in {endings}.")


def load_table(path: FilePath) -> Table:
    """A game from an ``.nfg`` or ``.npy`` file."""
    with reading(path):
        if Path(path).suffix.lower() == ".npy":
            return Table(_mapped_array(path), name=Path(path).stem)
        game = nfg.parse(read_text(path))
        game.name = game.name or Path(path).stem
        return game


def _mapped_array(path: FilePath) -> Any:
    try:
        # Mapping allocates nothing, whatever size the header claims, and refuses pickled objects.
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise TrembleError(f"This is not a whole .npy file of numbers ({error}).") from None


def save_game(game: Game, path: FilePath) -> None:
    """Write a game as ``.nfg`` or ``.npy``, which list every payoff, or as a ``.toml`` scenario."""
    suffix = Path(path).suffix.lower()
    if suffix == ".nfg":
        require_table_size(game.actions)
        # Each payoff becomes a Python float, and then text.
        require_memory(120.0 * math.prod(game.actions) * game.players, f"Writing {path}", "Save it as .npy.")
        write_text(path, nfg.as_text(game.table()))
    elif suffix == ".npy":
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, game.table().payoffs)
    elif suffix == ".toml":
        from tremble.files.scenario import Scenario

        Scenario(game).save(path)
    else:
        raise TrembleError(f"Cannot save a game as {path}. The name must end in .nfg, .npy or .toml.")

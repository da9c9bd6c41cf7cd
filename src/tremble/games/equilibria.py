"""Pure Nash equilibria."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tremble.arrays import Bools, Floats
from tremble.errors import finite_number
from tremble.games.base import Game, Profile, require_game


def checked_tolerance(tolerance: float) -> float:
    return finite_number("tolerance", tolerance, 0)


def largest_gain(tolerance: float) -> float:
    """The most that counts as equilibrium. In floats 0.8 − 0.7 is over 0.1, so this allows for rounding."""
    return checked_tolerance(tolerance) * (1 + 2.0**-30)


def profiles_where(mask: Bools) -> list[Profile]:
    """The profiles at which a mask with an axis per player is true, sorted."""
    return [tuple(profile) for profile in np.argwhere(mask).tolist()]


def shortfalls(payoffs: Floats, player: int) -> Floats:
    """How much less than a best reply each action of a table pays, as (own action, others' actions)."""
    own = np.moveaxis(payoffs[..., player], player, 0).reshape(payoffs.shape[player], -1)
    return np.ascontiguousarray(own.max(axis=0) - own)


def pure_nash(game: Game, tolerance: float = 0.0) -> list[Profile]:
    """The profiles at which no player gains more than ``tolerance`` by deviating, sorted. Ties count."""
    return profiles_where(require_game(game).table().gains <= largest_gain(tolerance))


def best_deviation(game: Game, profile: Sequence[int | str] | NDArray[Any]) -> tuple[int, int, float]:
    """The (player, action, gain) of the most profitable deviation. It lists no other profiles."""
    at = require_game(game).profile(profile)
    options = game.alternatives(at)
    gains = options - options[np.arange(game.players), at][:, None]
    player, action = np.unravel_index(gains.argmax(), gains.shape)
    gain = float(gains[player, action])
    return (int(player), int(action), gain) if gain > 0 else (0, at[0], 0.0)


def is_equilibrium(game: Game, profile: Sequence[int | str] | NDArray[Any], tolerance: float = 0.0) -> bool:
    """Whether one profile is a pure equilibrium, in a game of any size."""
    return best_deviation(game, profile)[2] <= largest_gain(tolerance)

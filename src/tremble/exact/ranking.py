"""α-Rank (Omidshafiei et al. 2019)."""

import math

import numpy as np
import xarray as xr

from tremble.errors import TooLargeError, TrembleError, finite_number, whole_number
from tremble.exact.answers import EXACT, over_profiles
from tremble.exact.elimination import log_law, require_band
from tremble.exact.graph import Graph
from tremble.exact.model import MOST_STATES
from tremble.exact.sizes import unilateral_band
from tremble.games import Game
from tremble.games.base import Floats, require_game
from tremble.games.table import unilateral_moves
from tremble.limits import count_text, require_memory

_REMEDY = (
    "On a potential game, simulating log-linear at temperature 1 / (alpha × (population − 1)) gives the "
    "same law."
)


def _log_fixation(advantage: Floats, population: int) -> Floats:
    """ln((1 − e^−x) / (1 − e^(−Mx))), for any x."""
    size = np.maximum(abs(advantage), 1e-300)
    logs = np.log(-np.expm1(-size)) - np.log(-np.expm1(-population * size))
    return logs + (population - 1) * np.minimum(advantage, 0)  # type: ignore[no-any-return]


def alpha_rank(
    game: Game, alpha: float, population: int = 50, *, single_population: bool = False, log: bool = False
) -> xr.DataArray:
    """The α-Rank of each profile: its long-run share when rare mutants take over populations of this size.

    It is accurate at any selection strength ``alpha``. With ``single_population``, a symmetric two-player
    game is played within one population, and the answer is over its actions.
    """
    if finite_number("alpha", alpha) < 0:
        raise TrembleError(f"alpha must be at least 0, not {alpha}.")
    population = whole_number("population", population, 2)
    if not require_game(game).has_at_most(MOST_STATES):
        raise TooLargeError(
            f"α-Rank on {game.name} has {count_text(game.log10_profiles)} states, and the limit is "
            f"{MOST_STATES:,}. {_REMEDY}"
        )
    if not single_population:
        require_band(math.prod(game.actions), unilateral_band(game.actions), _REMEDY)
    payoffs = game.table().payoffs
    if single_population:
        if game.players != 2 or not np.array_equal(payoffs[..., 0], payoffs[..., 1].T):
            raise TrembleError(
                f"single_population needs a symmetric two-player game, and {game.name} is not one."
            )
        size = game.actions[0]
        source, target, _ = unilateral_moves([size])
        gain = payoffs[target, source, 0] - payoffs[source, target, 0]
    else:
        rows = payoffs.reshape(-1, game.players)
        size = len(rows)
        require_memory(150.0 * size * sum(game.actions), "α-Rank on this game", "Use fewer actions.")
        source, target, mover = unilateral_moves(game.actions)
        gain = rows[target, mover] - rows[source, mover]
    if (strength := alpha * population * abs(gain).max(initial=0)) > 1e12:
        raise TrembleError(
            f"alpha × population × the largest gain is {strength:.3g}. Above 1e12, rounding in the payoffs "
            "decides the answer. Use a smaller alpha."
        )
    law = log_law(Graph(size, source, target, _log_fixation(alpha * gain, population)))
    values, name = (law, "log_share") if log else (np.exp(law), "share")
    if single_population:
        return xr.DataArray(values, {"action": list(game.labels(0))}, name=name, attrs={"method": EXACT})
    return over_profiles(game, values, name, EXACT)

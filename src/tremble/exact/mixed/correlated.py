"""Correlated and coarse correlated equilibria, by linear programming."""

import math
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import optimize, sparse

from tremble.arrays import Floats
from tremble.errors import TooLargeError, TrembleError, finite_array
from tremble.exact.answers import over_profiles
from tremble.exact.progress import reporting
from tremble.games.base import Game, require_game

_MOST_COEFFICIENTS = 2_000_000
#: A program with no more than these is solved within about a second.
_FEW_COEFFICIENTS = 40_000
_SOLVER = """
import pathlib, pickle, sys, scipy.optimize
file = pathlib.Path(sys.argv[1])
file.write_bytes(pickle.dumps(scipy.optimize.linprog(**pickle.loads(file.read_bytes()))))
"""
#: The share of what is at stake in a constraint by which an answer may miss it.
_TOLERANCE = 1e-7


def correlated_equilibrium(
    game: Game, *, coarse: bool = False, worst: bool = False, value: Any = None
) -> xr.DataArray:
    """The share of each profile in a correlated equilibrium of highest welfare, or with ``worst``, lowest.

    A profile is drawn and each player is told its own action, from which it cannot gain by departing. If
    ``coarse``, it cannot gain by playing one fixed action whatever it is told. ``value`` has a number for
    each profile, to take welfare's place. Where payoffs are designed, welfare is the true one.
    """
    if not require_game(game).has_at_most(_MOST_COEFFICIENTS // sum(game.actions)):
        raise TooLargeError(
            f"{game.name} is too large for a correlated equilibrium. Its profiles times all its players' "
            f"actions may be at most {_MOST_COEFFICIENTS:,}."
        )
    payoffs = game.table().payoffs
    if value is None:
        values = game.original.table().payoffs.sum(axis=-1)
    else:
        values = finite_array("value", value, may_tie=True)
    if values.shape != game.actions:
        raise TrembleError(f"value needs a number for each profile, as {game.actions}, not {values.shape}.")
    gains = sparse.vstack(
        [_deviation_gains(payoffs, player, coarse) for player in range(game.players)], "csr"
    )
    costs = values.ravel() * (1 if worst else -1)
    shares = _cheapest(costs - costs.min(), gains, game)
    # Seen from a far-off extreme, such as a forbidden action's penalty, the equilibria all look alike.
    if _unit(centred := costs - costs @ shares) < 1e-3 * _unit(costs - costs.min()):
        shares = _cheapest(centred, gains, game)
    method = f"numerical, by linear programming, to a tolerance of {_TOLERANCE:g}"
    return over_profiles(game, shares, "share", method)


def _cheapest(costs: Floats, gains: sparse.csr_array, game: Game) -> Floats:
    program = {
        "c": costs / _unit(costs),
        "A_ub": gains,
        "b_ub": np.zeros(gains.shape[0]),
        "A_eq": np.ones((1, len(costs))),
        "b_eq": [1.0],
        "options": {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-9},
    }
    if gains.nnz <= _FEW_COEFFICIENTS:
        solution = optimize.linprog(**program)
    else:
        with reporting(lambda: f"Solving a linear program in the shares of {len(costs):,} profiles"):
            # The simplex method takes many times as long at this size.
            solution = _solved_apart(program | {"method": "highs-ipm"})
    shares = np.maximum(solution.x, 0.0) if solution.success else None
    if shares is None or (gains @ shares > _TOLERANCE * (abs(gains) @ shares) + 1e-10).any():
        raise TrembleError(
            f"The payoffs of {game.name} differ too widely in size for linear programming in float64. Bring "
            "the extreme ones closer to the rest."
        )
    return shares / shares.sum()  # type: ignore[no-any-return]


def _solved_apart(program: dict[str, Any]) -> optimize.OptimizeResult:
    """HiGHS does not hear Ctrl-C, so it runs in a process of its own, which an interruption ends."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "program")
        file.write_bytes(pickle.dumps(program))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        done = subprocess.run(
            [sys.executable, "-P", "-c", _SOLVER, file], env=environment, capture_output=True, check=False
        )
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it was killed"
            raise TrembleError(f"The solver of the linear program failed: {cause}. Try a smaller game.")
        return pickle.loads(file.read_bytes())


def _deviation_gains(payoffs: Floats, player: int, coarse: bool) -> sparse.csr_array:
    """A row for each way to deviate, with what it gains at each profile."""
    count, size = payoffs.shape[player], math.prod(payoffs.shape[:-1])
    own = np.moveaxis(payoffs[..., player], player, 0).reshape(count, -1)
    profiles = np.moveaxis(np.arange(size).reshape(payoffs.shape[:-1]), player, 0)
    # As (new action, action told, others' actions). A coarse deviation does not depend on what is told.
    gains = (own[:, None] - own).reshape(count if coarse else count**2, -1)
    starts = np.arange(len(gains) + 1) * gains.shape[1]
    entries = np.concatenate([row / _unit(row) for row in gains])
    rows = sparse.csr_array((entries, np.tile(profiles.ravel(), count), starts), (len(gains), size))
    rows.eliminate_zeros()
    return rows


def _unit(values: Floats) -> float:
    """A size between their least and greatest, rounding apart. The solver's tolerances are absolute."""
    sizes = abs(values)
    sizes = sizes[sizes > 1e-14 * sizes.max()]
    return math.sqrt(sizes.min()) * math.sqrt(sizes.max()) if sizes.size else 1.0

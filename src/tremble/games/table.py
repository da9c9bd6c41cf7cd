"""Games that list every payoff."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tremble.errors import TrembleError, finite_array
from tremble.games.base import Floats, Game, Ints, Native
from tremble.limits import require_table_size


class Table(Game):
    """A game with any number of players and actions, given by all its payoffs.

    Parameters
    ----------
    payoffs
        Shape (m_1, ..., m_N, N): ``payoffs[a_1, ..., a_N, i]`` is player i's payoff. It is copied.
    action_names
        One list for all players, or one per player.
    """

    kind = "table"
    most_listed = 2**62

    def __init__(
        self,
        payoffs: ArrayLike,
        *,
        name: str = "table",
        player_names: Sequence[str] | None = None,
        action_names: Sequence[str] | Sequence[Sequence[str]] | None = None,
    ) -> None:
        # An array may be mapped from a file, so it is measured before it is copied.
        payoffs = payoffs if isinstance(payoffs, np.ndarray) else finite_array("payoffs", payoffs)
        shape = payoffs.shape
        if len(shape) < 2 or shape[-1] != len(shape) - 1:
            raise TrembleError(
                f"payoffs has shape {shape}, but needs one axis per player and a last axis with each "
                "player's payoff, such as (3, 2, 2). For two matrices use Table.bimatrix, and for one "
                "Table.symmetric."
            )
        require_table_size(shape[:-1])
        super().__init__(shape[:-1], name, player_names, action_names)
        self._payoffs = finite_array("payoffs", payoffs)
        self._require_moderate(self._payoffs)

    @classmethod
    def bimatrix(cls, row: ArrayLike, column: ArrayLike, **naming: Any) -> Self:
        """A two-player game. Both matrices are indexed [row's action, column's action]."""
        if isinstance(row, np.ndarray) and row.ndim == 2:
            require_table_size(row.shape)
        first, second = finite_array("The row matrix", row), finite_array("The column matrix", column)
        if first.ndim != 2 or first.shape != second.shape:
            raise TrembleError(f"Expected two matrices of one shape, not {first.shape} and {second.shape}.")
        return cls(np.stack([first, second], axis=-1), **naming)

    @classmethod
    def symmetric(cls, matrix: ArrayLike, **naming: Any) -> Self:
        """A two-player game in which each is paid ``matrix[own action, other's action]``."""
        square = matrix if isinstance(matrix, np.ndarray) else finite_array("The matrix", matrix)
        if square.ndim != 2 or square.shape[0] != square.shape[1]:
            raise TrembleError(f"A symmetric game needs a square matrix, not shape {square.shape}.")
        return cls.bimatrix(square, square.T, **naming)

    @property
    def payoffs(self) -> Floats:
        """The read-only array of payoffs."""
        return self._payoffs

    def evaluate(self, profiles: ArrayLike) -> Floats:
        return np.asarray(self._payoffs[tuple(self._checked_profiles(profiles).T)])

    def alternatives(self, profile: Sequence[int | str] | NDArray[Any]) -> Floats:
        at = self.profile(profile)
        result = np.full((self.players, max(self.actions)), -np.inf)
        for player, count in enumerate(self.actions):
            result[player, :count] = line(self._payoffs[..., player], at, player)
        return result

    def table(self) -> Table:
        return self

    @cached_property
    def gains(self) -> Floats:
        """At each profile, the most that one player could gain by deviating alone."""
        gains = np.zeros(self.actions)
        for player in range(self.players):
            own = np.ascontiguousarray(self._payoffs[..., player])
            np.maximum(gains, own.max(axis=player, keepdims=True) - own, out=gains)
        gains.flags.writeable = False
        return gains

    @cached_property
    def payoff_bounds(self) -> tuple[Floats, Floats]:
        rows = self._payoffs.reshape(-1, self.players)
        return rows.min(axis=0), rows.max(axis=0)

    def native(self, width: int) -> Native:
        from tremble.games import table_kernels

        return table_kernels.native(self)

    def _contents(self) -> dict[str, Any]:
        return {"payoffs": self._payoffs}


def line(values: NDArray[Any], profile: Sequence[int], player: int) -> NDArray[Any]:
    """From a value for each profile, those met as one player's action varies."""
    index: Any = (*profile[:player], slice(None), *profile[player + 1 :])
    return np.asarray(values[index])


def profile_strides(actions: Sequence[int]) -> NDArray[np.int32]:
    """What each player's action counts for in a profile's row-major index."""
    return np.cumprod([1, *actions[:0:-1]])[::-1].astype(np.int32)


def unilateral_moves(actions: Sequence[int]) -> tuple[Ints, Ints, Ints]:
    """Every change of one player's action, as (profile before, profile after, player), by row-major index."""
    index = np.arange(np.prod(actions)).reshape(actions)
    moves = [
        (index.ravel(), np.roll(index, shift, axis=player).ravel(), np.full(index.size, player))
        for player, count in enumerate(actions)
        for shift in range(1, count)
    ]
    before, after, mover = np.hstack([np.zeros((3, 0), dtype=np.int64), *map(np.array, moves)])
    return before, after, mover

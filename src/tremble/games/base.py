"""What every game offers."""

from __future__ import annotations

import math
import reprlib
import string
from collections.abc import Callable, Sequence, Sized
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tremble.errors import TrembleError, unknown_name, whole_number
from tremble.limits import (
    LARGEST_PAYOFF,
    LARGEST_WELFARE,
    MOST_ACTIONS,
    MOST_PLAYERS,
    MOST_TABLE_PLAYERS,
    count_text,
    require_table_size,
)

if TYPE_CHECKING:
    from tremble.games.table import Table

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Profile = tuple[int, ...]


class Native(NamedTuple):
    """A game as compiled code sees it. `tremble.games.kernels` describes the two functions."""

    evaluate: Callable[..., int]
    deviate: Callable[..., int]
    data: Any
    work_rows: int = 0
    #: A faster way to find every run's gain from the best deviation than deviating player by player.
    gains: Callable[..., int] | None = None


class Game:
    """A finite game in strategic form. Players and actions count from 0."""

    #: Names of the shared resources, in a congestion game.
    resources: tuple[str, ...] = ()
    #: How the game was read from a file, in sentences. `inspect` and each result repeat them.
    notes: tuple[str, ...] = ()
    #: About how many steps' work it is to check one profile for equilibrium.
    check_cost: float = 1.0
    #: Whether payoffs come from counting players of a few kinds, rather than from visiting each.
    pooled = False
    #: What a scenario calls this kind of game.
    kind: str
    #: Whether several threads can each pay some of one run's players.
    divisible = False
    #: Whether it makes sense to ask for payoffs at profiles that are not played.
    can_be_probed = True
    #: A game is listed unasked, to describe it, if it has at most this many profiles.
    most_listed = 2**17

    def __init__(
        self,
        actions: ArrayLike,
        name: str,
        player_names: Sequence[str] | None,
        action_names: Sequence[str] | Sequence[Sequence[str]] | None,
    ) -> None:
        if isinstance(actions, Sized) and np.iterable(actions):
            whole_number("The number of players", len(actions), 0, MOST_PLAYERS)
        counts = np.asarray(actions)
        if counts.ndim != 1 or counts.size == 0 or counts.dtype.kind not in "iu" or counts.min() < 1:
            raise TrembleError(
                "A game needs at least one player, each with at least one action, not "
                f"{reprlib.repr(actions)}."
            )
        whole_number("The number of actions", counts.max(), 1, MOST_ACTIONS)
        #: Each player's number of actions.
        self.actions: Profile = tuple(counts.tolist())
        self.players = len(self.actions)
        self.name = str(name)
        self._player_names = None if player_names is None else names_for("player", player_names, self.players)
        self._action_names = None if action_names is None else self._checked_action_names(action_names)
        #: The catalogue entry and parameters that made this game, if any.
        self.origin: dict[str, Any] | None = None

    def _checked_action_names(self, given: Sequence[Any]) -> list[tuple[str, ...]]:
        if all(isinstance(name, str) for name in given):
            shared = {count: names_for("action", given, count) for count in set(self.actions)}
            return [shared[count] for count in self.actions]
        if len(given) != self.players:
            raise TrembleError(f"action_names has {len(given)} lists, but there are {self.players} players.")
        return [names_for("action", names, count) for names, count in zip(given, self.actions, strict=True)]

    def player_name(self, player: int) -> str:
        """A player's name as it was given, which may be empty or repeated."""
        return f"Player {player}" if self._player_names is None else self._player_names[player]

    def action_names(self, player: int) -> tuple[str, ...]:
        """A player's action names as they were given, which may be empty or repeated."""
        return (
            _default_names(self.actions[player]) if self._action_names is None else self._action_names[player]
        )

    def labels(self, player: int) -> tuple[str, ...]:
        """Names that tell a player's actions apart."""
        names = self.action_names(player)
        if all(names) and len(set(names)) == len(names):
            return names
        return (
            tuple(f"{name}#{k}" for k, name in enumerate(names)) if any(names) else _default_names(len(names))
        )

    def axes(self) -> dict[str, list[str]]:
        """The dimensions and labels of an xarray object with a value for each profile."""
        return {f"player_{player}": list(self.labels(player)) for player in range(self.players)}

    def profile_text(self, profile: Sequence[int]) -> str:
        shown = [self.labels(player)[action] for player, action in enumerate(profile[:MOST_TABLE_PLAYERS])]
        return f"({', '.join(shown)}{', ...' if len(profile) > MOST_TABLE_PLAYERS else ''})"

    @cached_property
    def log10_profiles(self) -> float:
        """The base-10 logarithm of the number of profiles, which itself may have a million digits."""
        return float(np.log10(self.actions).sum())

    def has_at_most(self, profiles: int) -> bool:
        """Whether the game has at most this many profiles, and few enough players for an axis each."""
        return self.players <= MOST_TABLE_PLAYERS and math.prod(self.actions) <= profiles

    def profile(self, actions: Sequence[int | str] | NDArray[Any]) -> Profile:
        """A checked profile, from one action index or label per player."""
        if not hasattr(actions, "__len__") or len(actions) != self.players:
            raise TrembleError(
                f"A profile needs one action for each of {self.players} players, not {reprlib.repr(actions)}."
            )
        return tuple(self._action(player, action) for player, action in enumerate(actions))

    def _action(self, player: int, action: int | str) -> int:
        if not isinstance(action, str):
            return whole_number(f"Player {player}'s action", action, 0, self.actions[player] - 1)
        if action not in self.labels(player):
            raise unknown_name(f"action of player {player}", action, self.labels(player))
        return self.labels(player).index(action)

    def payoff(self, profile: Sequence[int | str] | NDArray[Any]) -> Floats:
        """Every player's payoff at one profile."""
        return self.evaluate(np.array([self.profile(profile)]))[0]  # type: ignore[no-any-return]

    def evaluate(self, profiles: ArrayLike) -> Floats:
        """Payoffs as (profile, player), from action indices as (profile, player)."""
        from tremble.games import kernels

        return kernels.evaluate_profiles(self, self._checked_profiles(profiles))[0]

    def _checked_profiles(self, profiles: ArrayLike) -> NDArray[np.int32]:
        rows = np.asarray(profiles)
        if rows.ndim != 2 or rows.shape[1] != self.players or rows.dtype.kind not in "iu":
            raise TrembleError(f"profiles must be whole numbers of shape (count, {self.players}).")
        for row in rows[((rows < 0) | (rows >= self.actions)).any(axis=1)]:
            self.profile(row)
        return rows.astype(np.int32)

    def alternatives(self, profile: Sequence[int | str] | NDArray[Any]) -> Floats:
        """What each action would pay each player if the others stayed, as (player, action).

        Actions that a player lacks have −inf.
        """
        from tremble.games import kernels

        return kernels.alternatives(self, self.profile(profile))

    def table(self) -> Table:
        """The game with every profile listed."""
        from tremble.games.table import Table

        require_table_size(self.actions)
        payoffs = np.empty((math.prod(self.actions), self.players))
        for first in range(0, len(payoffs), 4096):
            rows = np.arange(first, min(first + 4096, len(payoffs)))
            payoffs[rows] = self.evaluate(np.column_stack(np.unravel_index(rows, self.actions)))
        return Table(payoffs.reshape(*self.actions, -1), **self._naming())

    def _naming(self) -> dict[str, Any]:
        naming: dict[str, Any] = {"name": self.name}
        if self._player_names is not None:
            naming["player_names"] = list(self._player_names)
        if self._action_names is not None:
            shared = len(set(self._action_names)) == 1
            naming["action_names"] = list(self._action_names[0] if shared else map(list, self._action_names))
        return naming

    @cached_property
    def payoff_bounds(self) -> tuple[Floats, Floats]:
        """For each player, a number below and a number above all its payoffs. Infinite if unknown."""
        raise NotImplementedError

    @property
    def payoff_range(self) -> tuple[float, float]:
        """Bounds on all payoffs."""
        low, high = self.payoff_bounds
        return float(low.min()), float(high.max())

    @property
    def largest_payoff(self) -> float:
        """The greatest size of payoff that a game with this many players may have."""
        return min(LARGEST_PAYOFF, LARGEST_WELFARE / self.players)

    def _require_moderate(self, payoffs: ArrayLike) -> None:
        """Refuse these payoffs, or bounds on payoffs, if one is too large."""
        size = np.maximum(np.max(payoffs, initial=0), -np.min(payoffs, initial=0))
        if not size <= self.largest_payoff:
            crowd = f" for {self.players:,} players" * (self.largest_payoff < LARGEST_PAYOFF)
            raise TrembleError(
                f"A payoff can have size {np.inf if np.isnan(size) else size:g}, and the limit{crowd} is "
                f"{self.largest_payoff:g}. Choose a larger unit."
            )

    def potential_reason(self) -> str | None:
        """Why the game has an exact potential, if its construction shows that without listing it."""
        return None

    def native(self, width: int) -> Native:
        """The compiled form, for blocks of ``width`` runs."""
        raise NotImplementedError

    def failure(self, profile: Profile) -> TrembleError:
        """The error to raise when compiled code could not evaluate ``profile``."""
        return TrembleError(
            f"{self.name} has a payoff at the profile {reprlib.repr(profile)} that is not a number of size "
            f"at most {self.largest_payoff:g}."
        )

    def describe(self) -> dict[str, Any]:
        """What a file needs to rebuild the game. Values are plain data or NumPy arrays."""
        return self.origin or {"kind": self.kind} | self._contents() | self._naming()

    def _contents(self) -> dict[str, Any]:
        raise NotImplementedError

    def __repr__(self) -> str:
        size = f"{self.players:,} players, {count_text(self.log10_profiles)} profiles"
        return f"<{type(self).__name__} {self.name!r}: {size}>"


def require_game(game: Game) -> Game:
    if not isinstance(game, Game):
        raise TrembleError(
            f"Expected a game, not {reprlib.repr(game)}. Use load_game, or games.Table for an array."
        )
    return game


def names_for(kind: str, names: Sequence[Any], count: int) -> tuple[str, ...]:
    if isinstance(names, str) or not hasattr(names, "__len__") or len(names) != count:
        raise TrembleError(f"Expected a list of {count} {kind} names, not {reprlib.repr(names)}.")
    return tuple(map(str, names))


def _default_names(count: int) -> tuple[str, ...]:
    return tuple(string.ascii_uppercase[:count]) if count <= 26 else tuple(map(str, range(count)))


def spread(name: str, values: Floats, shape: tuple[int, ...], meaning: str) -> Floats:
    """``values`` broadcast to ``shape``, or an error that says what was expected."""
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise TrembleError(f"{name} has shape {values.shape}, but needs {meaning}: {shape}.") from None

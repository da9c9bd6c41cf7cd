"""Games whose payoffs come from any Python callable, such as a simulator."""

import inspect
import numbers
import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tremble.arrays import Bools, Floats
from tremble.compiler.libraries import is_tremble
from tremble.errors import BlackBoxError, TrembleError, false_tie, finite_array
from tremble.games.code import GameCode, World
from tremble.games.table import Table
from tremble.games.user_code.base import Computed
from tremble.limits import require_memory

_CACHE_BYTES = 2**29


class BlackBox(Computed):
    """A game given by a Python callable. It is called in the caller's thread, and never compiled.

    Parameters
    ----------
    function
        From a profile, as an array of action indices, to each player's payoff, or to one that all share.
    batched
        The function takes (profile, player) and returns (profile, player) or (profile,). Each step then makes
        one call for all runs.
    deterministic
        A profile always gives the same payoffs. They are then cached, and the game may be asked about
        profiles that were not played.
    payoff_range
        The least and greatest payoff, which rules with a limited range need. A payoff outside it is an error.
    reset
        For a plant with a state of its own: puts it back as new. It is called before each simulation.
    """

    kind = "black-box"
    most_listed = 1000
    in_python = True
    _settable = (*Computed._settable, "evaluations", "listener")

    def __init__(
        self,
        function: Callable[[Any], Any],
        actions: ArrayLike,
        *,
        batched: bool = False,
        deterministic: bool = False,
        payoff_range: tuple[float, float] | None = None,
        reset: Callable[[], object] | None = None,
        name: str | None = None,
        player_names: Sequence[str] | None = None,
        action_names: Sequence[str] | Sequence[Sequence[str]] | None = None,
    ) -> None:
        if not callable(function):
            raise TrembleError(f"Expected a callable, not {reprlib.repr(function)}.")
        if reset is not None and not callable(reset):
            raise TrembleError(f"reset must be a callable with no arguments, not {reprlib.repr(reset)}.")
        self.reset = reset
        self.function, self.batched, self.can_be_probed = function, bool(batched), bool(deterministic)
        self._function_name = getattr(function, "__name__", type(function).__name__)
        super().__init__(actions, name or self._function_name, player_names, action_names)
        self._declare(payoff_range)
        # Overstated, so that checks for equilibrium make no more calls than the steps do.
        self.check_cost = 8 * sum(self.actions)
        self._cache: dict[bytes, Floats] = {}
        self._large_integers: dict[float, int] = {}
        #: How many profiles the function has been asked about.
        self.evaluations = 0
        #: If set, it is told the profiles and payoffs of each call.
        self.listener: Callable[[NDArray[np.int32], Floats], None] | None = None

    def evaluate(self, profiles: ArrayLike, step: int = 0) -> Floats:
        rows = self._checked_profiles(profiles)
        if not self.can_be_probed:
            return self._ask(rows)
        keys = [row.tobytes() for row in rows]
        missing = {key: row for key, row in zip(keys, rows, strict=True) if key not in self._cache}
        if (len(self._cache) + len(missing)) * (12 * self.players + 250) > _CACHE_BYTES:
            self._cache.clear()
            missing = dict(zip(keys, rows, strict=True))
        if missing:
            self._cache.update(zip(missing, self._ask(np.array(list(missing.values()))), strict=True))
        return np.array([self._cache[key] for key in keys]).reshape(rows.shape)

    def _ask(self, rows: NDArray[np.int32]) -> Floats:
        if not self.batched:
            return np.array([self._call(row[None])[0] for row in rows]).reshape(rows.shape)
        try:
            return self._call(rows)
        except BlackBoxError as error:
            # Asking again is harmless only if the answers do not depend on it.
            if self.can_be_probed and error.profile is None:
                for row in rows:
                    self._call(row[None])
            raise

    def _call(self, rows: NDArray[np.int32]) -> Floats:
        self.evaluations += len(rows)
        try:
            given = self.function(rows.astype(np.int64) if self.batched else rows[0].astype(np.int64))
            returned = np.asarray(given, dtype=np.float64)
            payoffs = returned if self.batched else returned[None]
            if payoffs.shape not in (rows.shape, rows.shape[:1]):
                raise ValueError(f"it returned shape {returned.shape}, for {self.players} players")
            payoffs = np.array(np.broadcast_to(payoffs.reshape(len(rows), -1), rows.shape))
            low, high = self._allowed
            if not (inside := ((payoffs >= low) & (payoffs <= high)).all(axis=1)).all():
                bad = inside.argmin()
                rows = rows[bad : bad + 1]
                finite_array("its result", payoffs[bad])
                raise ValueError(f"it returned {self._outside_text(payoffs[bad])}")
            if abs(returned).max(initial=0) >= 2**53:
                self._require_distinct(given)
        except Exception as error:
            raise self._failure(rows, error) from error
        if self.listener:
            self.listener(rows, payoffs)
        return payoffs

    def _require_distinct(self, given: Any) -> None:
        """Refuse an integer that becomes the same float as another, from this call or an earlier one."""
        for value in np.asarray(given, dtype=object).flat:
            if isinstance(value, numbers.Integral) and abs(int(value)) >= 2**53:
                earlier = self._large_integers.setdefault(float(value), int(value))
                if earlier != int(value):
                    raise false_tie("its payoffs", earlier, value)

    def _failure(self, rows: NDArray[np.int32], cause: Exception) -> BlackBoxError:
        profiles = [tuple(row) for row in rows.tolist()]
        alone = len(rows) == 1
        where = f"the profile {profiles[0]}" if alone else f"one of the profiles {reprlib.repr(profiles)}"
        error = BlackBoxError(f"{self.name} failed at {where[:2000]}: {type(cause).__name__}: {cause}")
        error.profile = profiles[0] if alone else None
        return error

    def alternatives(self, profile: Sequence[int | str] | NDArray[Any], step: int = 0) -> Floats:
        return self.alternatives_at(np.array([self.profile(profile)]))[0]  # type: ignore[no-any-return]

    def alternatives_at(self, profiles: NDArray[Any], asked: Bools | None = None) -> Floats:
        """`alternatives` as (profile, player, action). ``asked`` picks (profile, player) pairs."""
        self._require_probes()
        asked = np.ones(profiles.shape, np.bool_) if asked is None else asked
        # Each action tried is a whole profile, with every player's payoff.
        needed = 40.0 * self.players * float(asked.sum(axis=0) @ self.actions)
        require_memory(needed, "Trying every deviation", "Use fewer runs, players or actions.")
        exists = np.arange(max(self.actions)) < np.array(self.actions)[:, None]
        row, player, action = np.nonzero(exists & asked[..., None])
        tried, each = profiles[row], np.arange(len(row))
        tried[each, player] = action
        result = np.full((len(profiles), *exists.shape), -np.inf)
        result[row, player, action] = self.evaluate(tried)[each, player]
        return result

    def table(self) -> Table:
        self._require_probes()
        return super().table()

    def _require_probes(self) -> None:
        if not self.can_be_probed:
            raise TrembleError(
                f"{self.name} may give other payoffs each time. If it does not, pass deterministic=True."
            )

    def code(self) -> GameCode:
        """Its values are the payoffs, and then each player's alternatives. Python fills them in."""
        most = max(self.actions) if self.can_be_probed else 0
        cpu_only = "a black box. List it with game.table()"
        return GameCode((self.players, most), _payoff, values=self.players * (1 + most), cpu_only=cpu_only)

    def own_code(self) -> Iterator[tuple[str, object]]:
        # A built-in plant has all its data in its scenario.
        built_in = is_tremble(type(self).__module__) and getattr(self.function, "__self__", None) is self
        yield "black box", inspect.getsource(self.function) if built_in else (self.function, self.reset)

    def begin(self) -> None:
        if self.reset:
            self.reset()

    def fill(self, values: Floats, profiles: NDArray[np.int32], asked: Bools) -> None:
        values[: self.players] = self.evaluate(profiles).T
        if asked.any():
            values[self.players :] = self.alternatives_at(profiles, asked).reshape(len(profiles), -1).T

    def _contents(self) -> dict[str, Any]:
        options = {"batched": self.batched, "deterministic": self.can_be_probed}
        return {"function": self._function_name, **super()._contents(), **options}


def _payoff(data: tuple[int, int], player: int, action: int, played: int, world: World) -> float:
    players, most = data
    return float(world.values[np.uint32(player if action == played else players + player * most + action)])

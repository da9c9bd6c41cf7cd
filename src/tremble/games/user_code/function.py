"""Games whose payoffs come from a user's compiled function."""

import dataclasses
import inspect
import reprlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tremble.arrays import Floats
from tremble.compiler.decorated import Declared, plain
from tremble.compiler.snapshots import Snapshot
from tremble.errors import TrembleError, finite_array
from tremble.games.base import Profile
from tremble.games.code import GameCode
from tremble.games.user_code.base import Computed

#: Up to this many profiles, the payoff range is found by trying them all.
_MOST_SCANNED = 2**16


class Function(Computed):
    """A game given by a function that Numba can compile, with or without ``@numba.njit``.

    The game holds the values that the function and its helpers read at the moment when it is made.

    Parameters
    ----------
    function
        ``function(profile)`` returns an array or tuple with each player's payoff. For speed,
        ``function(profile, payoffs)`` may fill the array instead. ``profile`` holds action indices.
    actions
        Each player's number of actions.
    payoff_range
        The least and greatest payoff. Rules with a limited range need it, unless the game is small. A
        payoff outside it stops the run.
    """

    kind = "function"

    def __init__(
        self,
        function: Callable[..., Any],
        actions: ArrayLike,
        *,
        payoff_range: tuple[float, float] | None = None,
        name: str | None = None,
        player_names: Sequence[str] | None = None,
        action_names: Sequence[str] | Sequence[Sequence[str]] | None = None,
    ) -> None:
        self.function = getattr(function, "py_func", function)
        if not isinstance(self.function, FunctionType):
            raise TrembleError(f"Expected a Python or Numba function, not {reprlib.repr(function)}.")
        # From Python 3.14, `inspect.signature` fails on an annotation that only a type checker can read.
        written = inspect.unwrap(self.function)
        required = written.__code__.co_argcount - len(written.__defaults__ or ())
        if required not in (1, 2):
            raise TrembleError(f"{self.function.__name__} must take (profile) or (profile, payoffs).")
        self.fills = required == 2
        super().__init__(actions, name or self.function.__name__, player_names, action_names)
        self.declared = self._checked_range(payoff_range)
        self.check_cost = sum(self.actions)
        given = plain(function)
        # The types of its arguments are Tremble's to choose.
        given = dataclasses.replace(given, signatures=()) if isinstance(given, Declared) else given
        self.snapshot = Snapshot(given)

    @cached_property
    def payoff_bounds(self) -> tuple[Floats, Floats]:
        if self.declared is None and self.has_at_most(_MOST_SCANNED):
            return self.table().payoff_bounds
        return super().payoff_bounds

    @cached_property
    def _compiled(self) -> Any:
        from tremble.games.user_code import pointers

        return pointers.compile_payoffs(self.snapshot.function(), self.fills)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def code(self) -> GameCode:
        from tremble.games.user_code import pointers

        return pointers.function_code(self._compiled.address, self.players, self._allowed)

    def own_code(self) -> Iterator[tuple[str, object]]:
        yield self.function.__name__, self.snapshot.function()

    def failure(self, profile: Profile) -> TrembleError:
        where = f"{self.function.__name__} at the profile {reprlib.repr(profile)}"
        payoffs = np.zeros(self.players)
        try:
            returned = self.snapshot.function()(np.array(profile), *([payoffs] if self.fills else []))
            payoffs = finite_array("its result", payoffs if self.fills else returned)
        except Exception as error:
            return TrembleError(f"{where} failed: {type(error).__name__}: {error}")
        if payoffs.shape != (self.players,):
            return TrembleError(f"{where} gave {payoffs.size} payoffs for {self.players} players.")
        if self._allowed[0] <= payoffs.min() and payoffs.max() <= self._allowed[1]:
            return TrembleError(
                f"{where} failed when compiled, though not in Python. Compiled integers overflow at 64 bits, "
                "and an integer to a negative power is 0."
            )
        return TrembleError(f"{where} gave {self._outside_text(payoffs)}.")

    def _contents(self) -> dict[str, Any]:
        return {"function": self.function.__name__, **super()._contents()}

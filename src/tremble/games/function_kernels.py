"""Calling a user's payoff function through a pointer, so that a new function recompiles nothing else."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import literal_unroll

from tremble.games.base import Floats, Ints, Native, Profile
from tremble.games.kernels import Block, copy_to_trial
from tremble.native.diagnosis import pointing_at_source
from tremble.native.intrinsics import call_with_integers, pointer_at
from tremble.native.linking import STRICT, Linker


def compile_payoffs(function: Callable[..., Any], fills: bool) -> Any:
    """A C function ``(actions, payoffs, players, runs)`` that returns 1 + a run that failed, or 0."""
    replacements = {_user: function, _fill: _fill_in_place if fills else _fill_from_result}
    linker = Linker(replacements, options={**STRICT, "boundscheck": True})
    with pointing_at_source(function):
        return linker.callback(_over_runs, numba.int64(*[numba.int64] * 4))


def _user(*arguments: Any) -> Any:
    raise NotImplementedError("The linker replaces this with the user's function.")


def _fill(profile: Any, payoffs: Floats) -> None:
    raise NotImplementedError("The linker replaces this with one of the next two.")


def _fill_in_place(profile: Any, payoffs: Floats) -> None:
    payoffs[:] = 0.0
    _user(profile, payoffs)


def _fill_from_result(profile: Any, payoffs: Floats) -> None:
    result = _user(profile)
    if len(result) != len(payoffs):
        raise ValueError
    player = 0
    for payoff in literal_unroll(result):
        payoffs[player] = payoff
        player += 1  # noqa: SIM113  (Numba cannot enumerate a tuple of mixed types.)


def _succeeds(profile: Any, payoffs: Floats) -> bool:
    try:
        _fill(profile, payoffs)
    except Exception:
        return False
    return True


def _over_runs(actions_at: int, payoffs_at: int, players: int, width: int) -> int:
    actions = numba.carray(pointer_at(actions_at), (players, width), np.int32)
    payoffs = numba.carray(pointer_at(payoffs_at), (players, width), np.float64)
    profile, paid = np.empty(players, np.int64), np.empty(players)
    for run in range(width):
        for player in range(players):
            profile[player] = actions[player, run]
        if not _succeeds(profile, paid):
            return 1 + run
        for player in range(players):
            payoffs[player, run] = paid[player]
    return 0


class _Data(NamedTuple):
    address: int
    counts: Ints
    low: float
    high: float


def native(address: int, actions: Profile, low: float, high: float) -> Native:
    return Native(_evaluate, _deviate, _Data(address, np.array(actions), low, high))


def _call(data: _Data, actions: Any, payoffs: Any, width: int) -> int:
    failed = call_with_integers(
        data.address, (actions.ctypes.data, payoffs.ctypes.data, len(data.counts), width)
    )
    for lane in range(0 if failed else payoffs.size):
        if not data.low <= payoffs.flat[lane] <= data.high:
            return 1 + lane % width
    return int(failed)


def _evaluate(data: _Data, block: Block) -> int:
    failed = _call(data, block.actions, block.payoffs, block.actions.shape[1])
    if failed:
        copy_to_trial(block, failed - 1)
    return failed


def _deviate(data: _Data, block: Block, run: int, player: int, out: Floats) -> int:
    copy_to_trial(block, run)
    for action in range(data.counts[player]):
        if action == block.actions[player, run]:
            out[action] = block.payoffs[player, run]
            continue
        block.trial_actions[player] = action
        if _call(data, block.trial_actions, block.trial_payoffs, 1):
            return 1
        out[action] = block.trial_payoffs[player]
    return 0

"""What compiled code asks of any game, and the same from Python.

A game works on a block of runs at once, and supplies two plain functions, which return nonzero on failure:

- ``evaluate(data, block)`` fills ``block.payoffs`` from ``block.actions``.
- ``deviate(data, block, run, player, out)`` then fills ``out`` with what each of that player's actions
  would have paid, to the same bits as ``evaluate`` would give.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tremble.games.base import Floats, Game, Native, Profile
from tremble.limits import require_memory
from tremble.native.linking import Linker
from tremble.native.memory import aligned_zeros
from tremble.native.teams import Share, team


class Block(NamedTuple):
    """One step of some runs. With a leading axis on each array, it is a batch of blocks."""

    #: (player, run)
    actions: NDArray[np.int32]
    payoffs: Floats
    #: (row, run), for the game's own use. A congestion game keeps its loads in the first rows.
    work: Floats
    #: (run,) The profile's row-major index, in small games.
    profile: NDArray[np.int32]
    #: (player,) One profile to try things on. After a failure it is the profile that failed.
    trial_actions: NDArray[np.int32]
    trial_payoffs: Floats
    #: (action,)
    options: Floats
    #: The players that this thread pays. Only a divisible game is ever given fewer than all.
    share: Share


def allocate(game: Game, native: Native, blocks: int, width: int) -> Block:
    return Block(
        aligned_zeros((blocks, game.players, width), np.int32),
        aligned_zeros((blocks, game.players, width)),
        aligned_zeros((blocks, native.work_rows, width)),
        aligned_zeros((blocks, width), np.int32),
        aligned_zeros((game.players,), np.int32),
        aligned_zeros((game.players,)),
        aligned_zeros((max(game.actions),)),
        team(game.players, 1, 0, np.zeros(1, dtype=np.bool_))[0],
    )


def block_of(batch: Block, b: int) -> Block:
    return Block(
        batch.actions[b],
        batch.payoffs[b],
        batch.work[b],
        batch.profile[b],
        batch.trial_actions,
        batch.trial_payoffs,
        batch.options,
        batch.share,
    )


def copy_to_trial(block: Block, run: int) -> None:
    for player in range(len(block.trial_actions)):
        block.trial_actions[player] = block.actions[player, run]


def evaluate(data: Any, block: Block) -> int:
    raise NotImplementedError("The linker replaces this with the game's own.")


def deviate(data: Any, block: Block, run: Any, player: Any, out: Floats) -> int:
    raise NotImplementedError("The linker replaces this with the game's own.")


def gains(data: Any, block: Block, counts: Any, stop: Any, out: Floats) -> int:
    """Fill ``out`` with the most that one player could gain in each run. Fails also if ``stop`` is set."""
    for run in range(len(out)):
        gain = 0.0
        for player in range(len(counts)):
            if stop[0] or deviate(data, block, run, player, block.options):
                return 1
            for action in range(counts[player]):
                gain = max(gain, block.options[action] - block.payoffs[player, run])
        out[run] = gain
    return 0


@functools.cache
def _compiled(function: Callable[..., Any], *own: Any) -> Any:
    return Linker(dict(zip((evaluate, deviate, gains), own, strict=True))).entry(function)


def specialised(function: Callable[..., Any], native: Native) -> Any:
    """``function`` compiled with this kind of game's `evaluate`, `deviate` and `gains`."""
    return _compiled(function, native.evaluate, native.deviate, native.gains or gains)


def _evaluate_and_deviate(data: Any, block: Block, out: Floats) -> int:
    failed = evaluate(data, block)
    for player in range(len(out)):
        failed = failed or deviate(data, block, 0, player, out[player])
    return failed


def _run(game: Game, profiles: NDArray[Any], out: Floats) -> Block:
    native = game.native(len(profiles))
    block = block_of(allocate(game, native, 1, len(profiles)), 0)
    block.actions[:] = profiles.T
    if specialised(_evaluate_and_deviate, native)(native.data, block, out):
        raise game.failure(tuple(block.trial_actions.tolist()))
    return block


def evaluate_profiles(game: Game, profiles: NDArray[np.int32]) -> tuple[Floats, Floats]:
    """Payoffs as (profile, player), and the game's work rows as (profile, row)."""
    block = _run(game, profiles, np.zeros((0, 0)))
    return block.payoffs.T.copy(), block.work.T


def alternatives(game: Game, profile: Profile) -> Floats:
    needed = 24.0 * game.players * max(game.actions)
    require_memory(needed, "Trying every deviation", "Use fewer players or actions.")
    out = np.full((game.players, max(game.actions)), -np.inf)
    _run(game, np.array([profile]), out)
    return out

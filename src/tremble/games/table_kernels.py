"""Compiled payoffs of tables."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tremble.games.base import Floats, Ints, Native
from tremble.games.kernels import Block
from tremble.games.table import Table, profile_strides


class _Data(NamedTuple):
    payoffs: Floats
    strides: NDArray[np.int32]
    counts: Ints


def native(game: Table) -> Native:
    flat = game.payoffs.reshape(-1)
    flat.flags.writeable = False
    return Native(_evaluate, _deviate, _Data(flat, profile_strides(game.actions), np.array(game.actions)))


def _evaluate(data: _Data, block: Block) -> int:
    players, width = block.actions.shape
    for player in range(players):
        out, payoffs = block.payoffs[player], data.payoffs[player:]
        for run in range(width):
            out[run] = payoffs[np.uint32(block.profile[run] * players)]
    return 0


def _deviate(data: _Data, block: Block, run: int, player: int, out: Floats) -> int:
    players, stride = len(data.counts), data.strides[player]
    entry = np.uint32((block.profile[run] - block.actions[player, run] * stride) * players + player)
    for action in range(data.counts[player]):
        out[action] = data.payoffs[np.uint32(entry + action * stride * players)]
    return 0

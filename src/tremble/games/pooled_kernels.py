"""Compiled payoffs of congestion games with many players of few kinds, and listed prices.

Only counting and paying touch each player. Everything else is done once per option. The work rows are the
loads of the resources, then the counts of the options, then their payoffs, then scratch.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tremble.games.base import Floats, Ints, Native
from tremble.games.congestion import Congestion
from tremble.games.kernels import Block
from tremble.games.menus import Options
from tremble.native.loops import for_each
from tremble.native.memory import aligned_zeros
from tremble.native.teams import sum_across


class _Data(NamedTuple):
    options: Options
    listed: Floats
    #: (entry,) The row of ``listed`` that prices it.
    row: Ints
    resources: int
    counts: Ints
    #: (option,) The first and one past the last option of the same kind of player.
    kind_start: Ints
    kind_end: Ints
    #: (lane,) Where each lane's action 0 is in an (option, run) array, and where its current action is.
    first_cell: NDArray[np.int32]
    cell: NDArray[np.uint32]
    #: (option * run,)
    tally: NDArray[np.int32]


def native(game: Congestion, width: int) -> Native:
    options = game.options
    first_cell = aligned_zeros((game.players, width), np.int32)
    first_cell[:] = options.first[:, None] * width + np.arange(width)
    edges = np.append(np.unique(options.first), len(options.cost))
    kind = np.searchsorted(edges, np.arange(len(options.cost)), side="right")
    data = _Data(
        options,
        game.listed_prices,
        game.price_rows[options.resource],
        len(game.resources),
        np.array(game.actions),
        edges[kind - 1],
        edges[kind],
        first_cell.ravel(),
        aligned_zeros((first_cell.size,), np.uint32),
        aligned_zeros((len(options.cost) * width,), np.int32),
    )
    return Native(_evaluate, _deviate, data, len(game.resources) + 3 * len(options.cost) + 1, _gains)


def _fill(index: int, array: Any, value: Any) -> None:
    array.flat[index] = value


def _locate(lane: int, cell: Any, first_cell: Any, actions: Any, width: int) -> None:
    cell[lane] = first_cell[lane] + actions.flat[lane] * width


def _move_count(cell: int, counts: Floats, tally: Any) -> None:
    counts.flat[cell], tally[cell] = tally[cell], 0


def _add_scaled(run: int, total: Floats, values: Floats, scale: float) -> None:
    total[run] += values[run] * scale


def _charge(payoff: Floats, loads: Floats, extra: float, prices: Floats, charge: float) -> None:
    for run in range(len(payoff)):
        # A move that nobody in this run can make may have a load that is off the list.
        units = min(np.uint64(np.int64(loads[run] + extra)), np.uint64(len(prices) - 1))
        payoff[run] -= charge * prices[units]


def _units_on(options: Options, option: int, resource: int) -> float:
    units = 0.0
    for entry in range(options.start[option], options.start[option + 1]):
        units += options.units[entry] if options.resource[entry] == resource else 0.0
    return units


def _evaluate(data: _Data, block: Block) -> int:
    options, work, width = data.options, block.work, block.work.shape[1]
    counts = work[data.resources : data.resources + len(options.cost)]
    values = work[data.resources + len(options.cost) :]
    first, last = block.share.first, block.share.last
    cell, tally, payoffs = data.cell[first * width : last * width], data.tally, block.payoffs[first:last]
    for_each(len(cell), _locate, (cell, data.first_cell[first * width :], block.actions[first:last], width))
    for lane in range(len(cell)):
        tally[cell[lane]] += 1
    for_each(len(tally), _move_count, (counts, tally))
    sum_across(block.share, counts)
    for_each(data.resources * width, _fill, (work, 0.0))
    for option in range(len(counts)):
        for entry in range(options.start[option], options.start[option + 1]):
            for_each(
                width, _add_scaled, (work[options.resource[entry]], counts[option], options.units[entry])
            )
    for option in range(len(counts)):
        for_each(width, _fill, (values[option], -options.cost[option]))
        for entry in range(options.start[option], options.start[option + 1]):
            loads, prices = work[options.resource[entry]], data.listed[data.row[entry]]
            _charge(values[option], loads, 0.0, prices, options.charge[entry])
    # Plain loads beat gather instructions on processors patched against Downfall.
    for lane in range(len(cell)):
        payoffs.flat[lane] = values.flat[cell[lane]]
    return 0


def _deviate(data: _Data, block: Block, run: int, player: int, out: Floats) -> int:
    options, first = data.options, data.options.first[player]
    held = first + block.actions[player, run]
    for action in range(data.counts[player]):
        payoff = -options.cost[first + action]
        for entry in range(options.start[first + action], options.start[first + action + 1]):
            resource = options.resource[entry]
            units = block.work[resource, run] + options.units[entry] - _units_on(options, held, resource)
            payoff -= options.charge[entry] * data.listed[data.row[entry], np.uint32(units)]
        out[action] = payoff
    return 0


def _keep_gain(run: int, out: Floats, tried: Floats, held: Floats, holders: Floats) -> None:
    out[run] = max(out[run], tried[run] - held[run] if holders[run] > 0 else 0.0)


def _value_after_move(data: _Data, work: Floats, held: int, option: int, out: Floats) -> None:
    """The payoff on ``option`` to a player that leaves ``held``, or to a newcomer if that is −1."""
    options = data.options
    for_each(len(out), _fill, (out, -options.cost[option]))
    for entry in range(options.start[option], options.start[option + 1]):
        resource = options.resource[entry]
        extra = options.units[entry] - (_units_on(options, held, resource) if held >= 0 else 0.0)
        _charge(out, work[resource], extra, data.listed[data.row[entry]], options.charge[entry])


def _overlap(options: Options, first: int, second: int) -> bool:
    shared = 0.0
    for entry in range(options.start[second], options.start[second + 1]):
        shared += _units_on(options, first, options.resource[entry])
    return shared > 0


def _gains(data: _Data, block: Block, counts: Any, stop: Any, out: Floats) -> int:
    work, size = block.work, len(data.options.cost)
    holders, values, joining = work[data.resources :], work[data.resources + size :], work[-size - 1 :]
    for_each(len(out), _fill, (out, 0.0))
    for option in range(size):
        _value_after_move(data, work, -1, option, joining[option])
    for held in range(size):
        for other in range(data.kind_start[held], data.kind_end[held]):
            row = size if _overlap(data.options, held, other) else other
            if row == size:
                _value_after_move(data, work, held, other, joining[row])
            for_each(len(out), _keep_gain, (out, joining[row], values[held], holders[held]))
    return 0

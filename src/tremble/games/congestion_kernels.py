"""Compiled payoffs of congestion games."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from tremble.games.base import Floats, Ints, Native
from tremble.games.congestion import Congestion
from tremble.games.kernels import Block, copy_to_trial
from tremble.games.menus import Options
from tremble.games.prices import FunctionPrice, Lookup, Polynomial
from tremble.native.diagnosis import pointing_at_source
from tremble.native.intrinsics import call_with_float
from tremble.native.linking import STRICT, Linker
from tremble.native.teams import sum_across

_POLYNOMIAL, _LOOKUP = 0, 1


class PriceData(NamedTuple):
    #: (row, units), or empty if prices are computed as they are needed.
    listed: Floats
    rows: Ints
    #: (resource,) `_POLYNOMIAL`, `_LOOKUP`, or the address of a compiled function.
    kind: Ints
    #: (resource + 1,) Where each one's points start: (power, coefficient) or (load, value).
    start: Ints
    x: Floats
    y: Floats
    unit: float
    scale: float


class _Data(NamedTuple):
    options: Options
    prices: PriceData
    counts: Ints
    largest_payoff: float
    calls_prices: bool


def price_data(game: Congestion) -> PriceData:
    computed = () if game.listed_prices.size else game.prices
    kinds, points = [], []
    for price in computed:
        if isinstance(price, FunctionPrice):
            kinds.append(price.compiled.address)
            points.append(np.zeros((2, 0)))
        elif isinstance(price, Lookup):
            kinds.append(_LOOKUP)
            points.append(np.array([price.loads, price.values]))
        elif isinstance(price, Polynomial):
            kinds.append(_POLYNOMIAL)
            points.append(np.array([price.powers, price.coefficients]))
    x, y = np.hstack([np.zeros((2, 0)), *points])
    start = np.cumsum([0, *(part.shape[1] for part in points)])
    return PriceData(
        game.listed_prices, game.price_rows, np.array(kinds, np.int64), start, x, y, game.unit, game.scale
    )


def native(game: Congestion) -> Native:
    data = _Data(
        game.options, price_data(game), np.array(game.actions), game.largest_payoff, game.calls_prices
    )
    return Native(_evaluate, _deviate, data, 2 * len(game.resources))


def _user_price(load: float) -> float:
    raise NotImplementedError("The linker replaces this with the user's function.")


def _price_or_nan(load: float) -> float:
    try:
        return float(_user_price(load))
    except Exception:
        return np.nan


def compile_price(function: Callable[[float], float]) -> Any:
    """A C function of the load, which gives NaN where ``function`` fails."""
    linker = Linker({_user_price: function}, options={**STRICT, "boundscheck": True})
    with pointing_at_source(function):
        return linker.callback(_price_or_nan, types.float64(types.float64))


def _computed_price(prices: PriceData, resource: int, units: float) -> float:
    if units == 0:
        return 0.0
    load = units * prices.unit / prices.scale
    first, last = prices.start[resource], prices.start[resource + 1] - 1
    if prices.kind[resource] == _POLYNOMIAL:
        total = 0.0
        for term in range(first, last + 1):
            power = prices.x[term]
            total += prices.y[term] * (load ** int(power) if power == int(power) else load**power)
        return total
    if prices.kind[resource] != _LOOKUP:
        return call_with_float(prices.kind[resource], load)  # type: ignore[no-any-return]
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (middle, last) if prices.x[middle] <= load else (first, middle)
    along = (load - prices.x[first]) / (prices.x[last] - prices.x[first])
    return float((1 - along) * prices.y[first] + along * prices.y[last])


def price_at(prices: PriceData, resource: Any, units: Any) -> float:
    if prices.listed.size:
        return float(prices.listed[np.uint32(prices.rows[resource]), np.uint32(units)])
    return _computed_price(prices, resource, units)


def _set_prices(prices: PriceData, work: Floats) -> None:
    """Fill the rows after the loads with their prices."""
    resources, width = len(prices.rows), work.shape[1]
    for resource in range(resources):
        if prices.listed.size:
            listed = prices.listed[prices.rows[resource]]
            for run in range(width):
                work[resources + resource, run] = listed[np.uint32(work[resource, run])]
        else:
            for run in range(width):
                work[resources + resource, run] = _computed_price(prices, resource, work[resource, run])


def _entries(options: Options, option: Any) -> range:
    return range(np.uint32(options.start[np.uint32(option)]), np.uint32(options.start[np.uint32(option + 1)]))


def _add_load(options: Options, work: Floats, run: int, option: Any, sign: float) -> None:
    for entry in _entries(options, option):
        work[np.uint32(options.resource[entry]), run] += sign * options.units[entry]


def _evaluate(data: _Data, block: Block) -> int:
    options, work = data.options, block.work
    resources, width = len(data.prices.rows), work.shape[1]
    for cell in range(resources * width):
        work.flat[cell] = 0.0
    for player in range(block.share.first, block.share.last):
        for run in range(width):
            _add_load(options, work, run, options.first[player] + block.actions[player, run], 1.0)
    sum_across(block.share, work[:resources])
    _set_prices(data.prices, work)
    for player in range(block.share.first, block.share.last):
        for run in range(width):
            option = options.first[player] + block.actions[player, run]
            payoff = -options.cost[np.uint32(option)]
            for entry in _entries(options, option):
                payoff -= options.charge[entry] * work[np.uint32(resources + options.resource[entry]), run]
            block.payoffs[player, run] = payoff
    for player in range(block.share.first, block.share.last if data.calls_prices else 0):
        for run in range(width):
            if not abs(block.payoffs[player, run]) <= data.largest_payoff:
                copy_to_trial(block, run)
                return 1
    return 0


def _deviate(data: _Data, block: Block, run: int, player: int, out: Floats) -> int:
    options, work = data.options, block.work
    first = options.first[player]
    _add_load(options, work, run, first + block.actions[player, run], -1.0)
    for action in range(data.counts[player]):
        payoff = -options.cost[np.uint32(first + action)]
        for entry in _entries(options, first + action):
            resource = np.uint32(options.resource[entry])
            units = work[resource, run] + options.units[entry]
            payoff -= options.charge[entry] * price_at(data.prices, resource, units)
        out[action] = payoff
        if not abs(payoff) <= data.largest_payoff:
            copy_to_trial(block, run)
            block.trial_actions[player] = action
            return 1
    _add_load(options, work, run, first + block.actions[player, run], 1.0)
    return 0

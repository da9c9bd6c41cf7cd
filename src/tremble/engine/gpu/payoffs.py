"""Each kind of game, for one thread's player, to the same bits as on the CPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tremble.engine.gpu.toolkit import add_at, times
from tremble.errors import TrembleError
from tremble.games import Congestion, Game, Graphical, Table, congestion_kernels, table_kernels
from tremble.games.congestion_kernels import price_at
from tremble.games.graphical import payoff_of
from tremble.games.prices import FunctionPrice

# Indices are unsigned wherever a step uses them, since Numba tests a signed one for being negative.
u32: Any = np.uint32


def _no_loads(data: Any, player: int, action: int, loads: Any) -> None:
    pass


def _no_price(data: Any, resource: int, units: int) -> float:
    return 0.0


def _no_deviation(data: Any, player: int, played: int, action: int, actions: Any, loads: Any) -> float:
    return 0.0


class GameCode(NamedTuple):
    """A step calls ``publish`` for each player, ``price`` for each resource, and then ``payoff``."""

    payoff: Callable[..., float]
    #: What a player who has ``played`` would get from ``action``. A table's gains are listed instead.
    deviation: Callable[..., float] = _no_deviation
    publish: Callable[..., None] = _no_loads
    price: Callable[..., float] = _no_price
    #: The type of a load in whole units.
    load_type: type = np.int32
    is_table: bool = False


def device_game(game: Game) -> tuple[GameCode, Any]:
    """The game's functions, and the data that they take."""
    if isinstance(game, Table):
        return GameCode(_table_payoff, is_table=True), table_kernels.native(game).data
    if isinstance(game, Graphical):
        return GameCode(_graph_payoff, _graph_deviation), game.arcs
    if not isinstance(game, Congestion):
        raise TrembleError(
            "device='cuda' takes table, congestion and graph games. Use device='cpu', or game.table()."
        )
    options = game.options
    if not game.listed_prices.size and any(isinstance(price, FunctionPrice) for price in game.prices):
        raise TrembleError(
            "On the GPU, a price function needs few enough loads to list. Use a Polynomial or a Lookup."
        )
    one_each = (np.diff(options.start) == 1).all()
    own_resource = np.array_equal(options.resource, np.arange(len(game.resources)))
    if one_each and own_resource and not options.first.any() and (options.units == 1).all() and game.pooled:
        payoffs = -options.cost[:, None] - options.charge[:, None] * game.listed_prices[game.price_rows]
        return GameCode(_slot_payoff, _slot_deviation, _count_slot, _slot_price), payoffs
    load_type = np.int32 if game.most_units.max() < 2**31 else np.int64
    indices = {name: getattr(options, name).astype(u32) for name in ("first", "start", "resource")}
    data = (
        options._replace(units=options.units.astype(load_type), **indices),
        congestion_kernels.price_data(game),
    )
    publish, payoff = (_add_one_load, _pay_one_price) if one_each else (_add_loads, _pay_prices)
    return GameCode(payoff, _congestion_deviation, publish, _price, load_type), data


def profile_index(strides: Any, actions: Any) -> Any:
    index = u32(0)
    for player in range(len(actions)):
        index = u32(index + u32(strides[player]) * u32(actions[player]))
    return index


def _table_payoff(data: Any, player: int, action: int, actions: Any, prices: Any) -> Any:
    return data.payoffs[u32(profile_index(data.strides, actions) * u32(len(actions)) + player)]


def _graph_payoff(data: Any, player: int, action: int, actions: Any, prices: Any) -> Any:
    return payoff_of(data, player, action, actions)


def _graph_deviation(data: Any, player: int, played: int, action: int, actions: Any, loads: Any) -> Any:
    return _graph_payoff(data, player, action, actions, loads)


# Players that are all alike and each fill one slot. Their data is the payoff of each (slot, count).


def _count_slot(data: Any, player: int, action: int, loads: Any) -> None:
    add_at(loads, action, 1)


def _slot_price(data: Any, resource: int, units: int) -> Any:
    return data.flat[u32(resource * u32(data.shape[1]) + u32(units))]


def _slot_payoff(data: Any, player: int, action: int, actions: Any, prices: Any) -> Any:
    return prices[action]


def _slot_deviation(data: Any, player: int, played: int, action: int, actions: Any, loads: Any) -> Any:
    return data[action, loads[action] + (action != played)]


# Any congestion game. Loads are whole numbers, so the order in which threads add them does not matter.


def _add_one_load(data: Any, player: int, action: int, loads: Any) -> None:
    options = data[0]
    option = u32(options.first[player] + action)
    add_at(loads, options.resource[option], options.units[option])


def _add_loads(data: Any, player: int, action: int, loads: Any) -> None:
    options = data[0]
    option = u32(options.first[player] + action)
    for entry in range(options.start[option], options.start[u32(option + 1)]):
        add_at(loads, options.resource[u32(entry)], options.units[u32(entry)])


def _price(data: Any, resource: int, units: int) -> float:
    return price_at(data[1], resource, units)


def _pay_one_price(data: Any, player: int, action: int, actions: Any, prices: Any) -> Any:
    options = data[0]
    option = u32(options.first[player] + action)
    return -options.cost[option] - times(options.charge[option], prices[options.resource[option]])


def _pay_prices(data: Any, player: int, action: int, actions: Any, prices: Any) -> Any:
    options = data[0]
    option = u32(options.first[player] + action)
    payoff = -options.cost[option]
    for entry in range(options.start[option], options.start[u32(option + 1)]):
        payoff -= times(options.charge[u32(entry)], prices[options.resource[u32(entry)]])
    return payoff


def _congestion_deviation(data: Any, player: int, played: int, action: int, actions: Any, loads: Any) -> Any:
    options, prices = data
    held, option = u32(options.first[player] + played), u32(options.first[player] + action)
    payoff = -options.cost[option]
    for entry in range(options.start[option], options.start[u32(option + 1)]):
        resource = options.resource[entry]
        units = np.int64(loads[resource]) + options.units[entry]
        for own in range(options.start[held], options.start[u32(held + 1)]):
            units -= options.units[own] if options.resource[own] == resource else 0
        payoff -= times(options.charge[entry], price_at(prices, resource, units))
    return payoff

"""What demand response adds to a congestion game's code: prices that change daily, and a capacity."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from tremble.arrays import Floats
from tremble.games.code import GameCode, Pair, World, u32
from tremble.games.congestion.actions import Options
from tremble.games.sums import Terms, Unit, added, amount, count_of, counted, times


class _Tariff(NamedTuple):
    #: Each entry's ``charge`` is the energy that it uses.
    options: Options
    #: (day, period), or one day's row.
    prices: Floats
    #: What the product of a charge and a price is counted in.
    unit: Unit


def with_daily_prices(code: GameCode, options: Options, prices: Floats, bills: Terms) -> GameCode:
    """Each step is a day, on which every player also pays that day's prices for its energy."""
    tariff = _Tariff(options._replace(charge=bills.factors), counted(prices, bills.value_unit), bills.unit)
    code = code.beside(tariff, _on_day)
    true_payoff = code.true_payoff and _less_bill(code.true_payoff)
    return replace(code, payoff=_less_bill(code.payoff), true_payoff=true_payoff)


def _on_day(tariff: _Tariff, step: int) -> _Tariff:
    # A changing game looks up the day even while another of its games is in force.
    return _Tariff(tariff.options, tariff.prices[min(step, len(tariff.prices) - 1)], tariff.unit)


@functools.cache
def _less_bill(payoff: Callable[..., float]) -> Callable[..., float]:
    def less_bill(data: Pair, player: Any, action: Any, played: Any, world: World) -> float:
        options, prices = data.more.options, data.more.prices
        option = u32(options.first[player] + action)
        total = count_of(payoff(data, player, action, played, world), data.more.unit)
        dropped = 0.0
        for entry in range(u32(options.start[option]), u32(options.start[u32(option + 1)])):
            bill = times(options.charge[entry], prices[u32(options.resource[entry])])
            total, dropped = added(total, dropped, -bill, False)
        return amount(total + dropped, data.more.unit)  # type: ignore[no-any-return]

    return less_bill


def with_capacity(code: GameCode, capacity: Floats) -> GameCode:
    """``capacity`` has an entry for each resource, in the units of its total."""
    return replace(code.beside(capacity), overload=_overload)


def _overload(data: Pair, world: World) -> float:
    over = 0
    for resource in range(u32(len(data.more))):
        over += world.totals[resource] > data.more[resource]
    return over / len(data.more)

"""Which values and schedules `tremble.tune` tries."""

import decimal
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tremble.errors import TrembleError, finite_array, require_known
from tremble.games import Game
from tremble.rules import Parameter, Rule
from tremble.rules.schedules import Geometric, Power, Schedule, Setting

Range = tuple[float, float]
#: The parameters for which a falling or rising schedule is searched, and not only a constant.
_SCHEDULED = ("exploration", "temperature", "step_size")
#: Three digits are all that a search can resolve, and they make a readable scenario.
_NEAREST, _TOWARDS_ZERO = decimal.Context(3), decimal.Context(3, decimal.ROUND_DOWN)


def searchable(rule: Rule) -> list[str]:
    """The parameters that are searched unless others are named."""
    return [name for name, parameter in rule.parameters.items() if parameter.search is not False]


def ranges_of(
    game: Game, rule: Rule, over: Sequence[str] | Mapping[str, Range | None] | None, steps: int
) -> dict[str, Range]:
    over = searchable(rule) if over is None else [over] if isinstance(over, str) else over
    asked = over if isinstance(over, Mapping) else dict.fromkeys(over)
    if not asked:
        raise TrembleError(f"{rule.name} has no parameters to tune.")
    values, ranges = rule.bind(Setting.of(game.actions)), {}
    for name, span in asked.items():
        require_known(f"{rule.name} parameter", [name], rule.parameters)
        parameter = rule.parameters[name]
        ends = finite_array(name, _default_range(parameter, values[name], steps) if span is None else span)
        if ends.shape != (2,) or ends[0] > ends[1]:
            raise TrembleError(f"The range of {name} must be (least, greatest), not {span}.")
        if parameter.whole and math.ceil(ends[0]) > ends[1]:
            raise TrembleError(f"{name} is a whole number, and the range {span} holds none.")
        ranges[name] = float(ends[0]), float(ends[1])
    # The search draws values in this order, which must not be the caller's.
    return {name: ranges[name] for name in rule.parameters if name in ranges}


def _default_range(parameter: Parameter, value: Schedule, steps: int) -> Range:
    allowed, present = parameter.allowed, float(value.table([0]).mean())
    if parameter.search:
        return parameter.search
    if parameter.whole:
        least = max(1, allowed.low)
        return least, max(least, min(steps, max(30 * present, 10), allowed.high))
    if allowed.low >= 0 and allowed.high <= 1:
        # A long run can afford a rate as low as once in the whole run.
        return allowed.low + min(1e-4, 1 / steps), allowed.high * (0.99 if allowed.open_high else 1)
    low, high = sorted((present / 100, present * 100)) if present else (-1, 1)
    return max(low, allowed.low), min(high, allowed.high)


def suggest(trial: Any, rule: Rule, ranges: Mapping[str, Range], steps: int) -> Rule:
    """``rule`` with the values of an Optuna trial."""
    values = {name: _value(trial, name, rule.parameters[name], span, steps) for name, span in ranges.items()}
    return rule.replace(**values)


def _value(trial: Any, name: str, parameter: Parameter, span: Range, steps: int) -> float | Schedule:
    low, high = span
    if parameter.whole:
        return int(trial.suggest_int(name, math.ceil(low), math.floor(high), log=low >= 1))

    def number(key: str) -> float:
        drawn = _NEAREST.create_decimal(trial.suggest_float(key, low, high, log=low > 0))
        return min(max(float(drawn), low), high)

    if parameter.fixed or name not in _SCHEDULED or low <= 0:
        return number(name)
    first, last = number(f"{name} at first"), number(f"{name} at last")
    shape = trial.suggest_categorical(f"{name} shape", ["geometric", "power", "constant"])
    if shape == "power":
        # A steeper power would end beyond `last`, and perhaps outside the range.
        return Power(first, float(_TOWARDS_ZERO.create_decimal(math.log(last / first) / math.log(steps))))
    return Geometric(first, last, steps) if shape == "geometric" else last

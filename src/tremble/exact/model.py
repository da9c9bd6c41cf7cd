"""A game and a finite rule, checked for exact analysis, and the values that its rates take."""

import decimal
import math
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tremble.errors import TooLargeError, TrembleError
from tremble.exact.series import Series, Thermal
from tremble.exact.symbols import Evaluator, Formula, Symbol
from tremble.games import CATALOGUE, Game, Table
from tremble.games.base import Floats, require_game
from tremble.limits import count_text
from tremble.rules import Rule
from tremble.rules.groups import Rules, as_groups, baseline_notes, groups_text
from tremble.rules.schedules import FLAT, Schedule, Setting
from tremble.rules.sensing import Rescale, checked_rescale, design_sensor

MOST_STATES = 500_000
_PRECISE = decimal.Context(prec=60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


@dataclass(frozen=True)
class Learner:
    """One player's rule, and its own value of each parameter."""

    rule: Rule
    values: Mapping[str, Schedule]


class Model:
    """``payoffs`` are those seen, as (profile, player). Schedules are checked up to ``steps``."""

    def __init__(
        self, game: Game, rule: Rules, rescale: Rescale = False, steps: int = 1, finite: bool = True
    ) -> None:
        require_game(game)
        groups = as_groups(rule, game.players)
        self.name, self.rule_text = game.name, groups_text(groups)
        self._command = f"tremble simulate {shlex.quote(game.name) if game.name in CATALOGUE else 'GAME'}"
        self._command += f" --rule {groups[0].rule.name}" if len(groups) == 1 else ""
        for group in groups:
            if finite and not group.rule.traits.finite:
                other = " exact.stability gives its law at small exploration." * (
                    group.rule.name == "perturbed-automaton"
                )
                raise TrembleError(
                    f"{group.rule.name} has infinitely many states, so it has no exact chain.{other} "
                    f"Simulate it instead: {self._command}"
                )
        #: How many past profiles the joint state holds.
        self.history = min(group.rule.traits.history for group in groups)
        self.require_states(
            game.log10_profiles * (1 if any(group.rule.moves for group in groups) else self.history)
        )
        self.game: Table = game.table()
        self.payoffs = self.game.payoffs.reshape(-1, game.players).copy()
        self.notes = baseline_notes(groups)
        learners = {}
        for group in groups:
            values = group.rule.resolve(Setting.of(game.actions, group.players), steps)
            own = self.payoffs[:, group.players]
            limits, bounds = group.rule.payoff_limits(values, steps), (own.min(axis=0), own.max(axis=0))
            sensor = design_sensor(
                group.rule.name, limits, bounds, np.zeros(1), checked_rescale(rescale), False
            )
            self.payoffs[:, group.players] = sensor.scaled(own)
            self.notes += [f"{group.rule.name} saw payoffs {sensor.text()}."] if sensor.text() else []
            for position, player in enumerate(group.players.tolist()):
                learners[player] = Learner(
                    group.rule, {n: v.select(np.array([position])) for n, v in values.items()}
                )
        self.learners = [learners[player] for player in range(game.players)]
        #: The (parameter, player) pairs that stay symbols while the chain is built.
        self.rates = {
            (name, player): schedule
            for player, learner in enumerate(self.learners)
            for name, schedule in learner.values.items()
            if name in learner.rule.traits.vanishing or not schedule.constant
        }

    def too_large(self, problem: str) -> TooLargeError:
        return TooLargeError(
            f"The exact chain of {self.rule_text} on {self.name} {problem}. Simulate it instead: "
            f"{self._command}"
        )

    def require_states(self, log10_count: float) -> None:
        if log10_count > math.log10(MOST_STATES):
            raise self.too_large(
                f"has at least {count_text(log10_count)} states, and the limit is {MOST_STATES:,}"
            )

    def parameters(self, player: int, symbolic: bool = True) -> dict[str, Any]:
        learner = self.learners[player]
        return {
            name: Symbol(("rate", name, player))
            if symbolic and (name, player) in self.rates
            else (int if learner.rule.parameters[name].whole else float)(schedule.terms[FLAT])
            for name, schedule in learner.values.items()
        }

    @property
    def constant(self) -> bool:
        return all(schedule.constant for schedule in self.rates.values())

    def require_constant(self) -> None:
        for (name, _), schedule in self.rates.items():
            if not schedule.constant:
                raise TrembleError(
                    f"This needs a fixed {name}, but it follows the schedule {schedule}. Give a number, "
                    f"such as {name}=0.01, or follow the schedule with exact.convergence (tremble converge)."
                )

    def log_values(self, formulas: Iterable[Formula]) -> Floats:
        """Logarithms of probabilities at the fixed rates. Decimals do not underflow."""
        self.require_constant()
        with decimal.localcontext(_PRECISE):
            rates = {
                key: decimal.Decimal(float(schedule.terms[FLAT])) for key, schedule in self.rates.items()
            }
            evaluate = Evaluator(rates, decimal.Decimal, decimal.Decimal.exp)
            values = [evaluate(formula) for formula in formulas]
            _require_probabilities(values)
            return np.array(
                [float(value.ln(decimal.Context(prec=20))) if value > 0 else -np.inf for value in values]
            )

    def scheduled_values(self, formulas: Iterable[Formula], steps: Any) -> Floats:
        """Probabilities as (step, formula)."""
        evaluate = Evaluator(
            {key: schedule(steps) for key, schedule in self.rates.items()}, np.float64, np.exp
        )
        values = np.column_stack([np.broadcast_to(evaluate(formula), len(steps)) for formula in formulas])
        _require_probabilities([values.min(), values.max()])
        return values

    def leading_terms(self, formulas: Iterable[Formula]) -> tuple[Floats, Floats]:
        """The logarithm of c, and r, for each probability's leading term c·ε^r."""
        evaluate = Evaluator(self.path()[0], Series.constant, lambda value: value.exp())
        try:
            terms = np.array([(evaluate(formula).terms or [(np.inf, 0.0)])[0] for formula in formulas])
        except (TypeError, AttributeError):
            raise TrembleError(
                f"A probability of {self.rule_text} does not behave as a power of ε."
            ) from None
        _require_probabilities(np.where(terms[:, 0] < 0, np.inf, np.minimum(terms[:, 1], 1)))
        with np.errstate(divide="ignore"):
            return np.log(terms[:, 1]), terms[:, 0]

    def path(self) -> tuple[dict[tuple[str, int], Any], str]:
        """Each rate as ε vanishes, and that in words. Players' rates keep the ratios that they tend to."""
        vanishing = {
            key: s for key, s in self.rates.items() if key[0] in self.learners[key[1]].rule.traits.vanishing
        }
        if not vanishing:
            raise TrembleError(f"{self.rule_text} declares no vanishing parameter, so it has no stable set.")
        for name, player in self.rates.keys() - vanishing.keys():
            raise TrembleError(
                f"A stable set needs a fixed {name}, not the schedule {self.rates[name, player]}."
            )
        warm = {key: _tail(key[0], s)[0] for key, s in vanishing.items() if key[0] == "temperature"}
        rates = {key: _tail(key[0], schedule) for key, schedule in vanishing.items() if key not in warm}
        if warm:
            return self._cooling_path(warm, rates)
        slowest = max((exponent for _, exponent in rates.values() if exponent < 0), default=0.0)
        powers = {key: exponent / slowest if exponent else 1.0 for key, (_, exponent) in rates.items()}
        # Replacing ε by a multiple of itself changes no limit.
        unit = max(scale for key, (scale, _) in rates.items() if powers[key] == 1)
        if unit <= 0:
            raise TrembleError("With no exploration there is no stable set. Give a positive rate.")
        path = {
            key: Series([(powers[key], scale / unit ** powers[key])]) for key, (scale, _) in rates.items()
        }
        even = all(series.terms == [(1.0, 1.0)] for series in path.values())
        names = " and ".join(dict.fromkeys(name for name, _ in rates))
        return (
            path,
            f"{names} = ε"
            if even
            else f"{names} shrinks with ε, each player's as its schedule says, and a fixed one in "
            "proportion to its value",
        )

    def _cooling_path(
        self, warm: Mapping[Any, float], rates: Mapping[Any, Any]
    ) -> tuple[dict[Any, Any], str]:
        if len({tuple(self.rates[key].terms) for key in warm}) > 1:
            raise TrembleError(
                "A stable set needs the players' temperatures to follow one schedule, up to a factor."
            )
        if rates:
            self.require_constant()
        hottest = max(warm.values())
        path: dict[Any, Any] = {key: Thermal(value / hottest) for key, value in warm.items()}
        # A rate left at its default falls so fast that a second trial costs more than any change of payoff.
        ample = 2 * self.game.players * float(np.ptp(self.payoffs, axis=0).max())
        powers = {
            (name, player): max(
                -hottest * math.log(scale), 0 if name in self.learners[player].rule.given else ample
            )
            for (name, player), (scale, _) in rates.items()
        }
        path |= {key: Series([(power, 1.0)]) for key, power in powers.items()}
        tied = dict.fromkeys(f", {name} = ε^{power:.4g}" for (name, _), power in powers.items())
        return path, "ε = exp(−1/temperature)" + "".join(tied)


def _tail(name: str, schedule: Schedule) -> tuple[float, float]:
    tail = schedule.tail()
    if tail is None and len(schedule.terms) == 1:
        return float(*schedule.terms.values()), 0.0
    if tail is None or tail[1][0] > 0:
        raise TrembleError(
            f"Cannot tell how {name} = {schedule} vanishes. Give a number or a falling power of t."
        )
    return float(tail[0][0]), float(tail[1][0]) if tail[0][0] else 0.0


def _require_probabilities(values: Iterable[Any]) -> None:
    for value in values:
        if not -1e-15 <= value <= 1 + 1e-9:
            raise TrembleError(
                f"The rule computes a probability of {float(value):g} from its rates. It must be from 0 to 1."
            )

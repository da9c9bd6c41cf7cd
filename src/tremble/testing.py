"""The checks that every rule should pass. In a test of your own rule, call ``check_rule(MyRule())``.

A rule that is to run on a real system should also pass ``check_ordeal(MyRule())``.
"""

import tomllib
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tomli_w
from scipy import stats

from tremble.engine import reference
from tremble.exact.evolution import law_at
from tremble.files.scenario import build_rule
from tremble.games import Table
from tremble.live.ordeal import ordeal as ordeal
from tremble.model.plan import make_plan
from tremble.rules import Rule
from tremble.rules.registry import as_rule
from tremble.rules.schedules.shapes import FunctionShape
from tremble.studies.scoring import run_silently, with_needed_scaling

#: The chance that a correct rule fails a statistical check.
_FALSE_ALARM = 1e-6


def check_rule(rule: Rule | type[Rule]) -> None:
    """Run all of `CHECKS`. Raises AssertionError, or a `TrembleError` if the rule cannot run at all."""
    rule = as_rule(rule)
    for check in CHECKS:
        try:
            check(rule)
        except ArithmeticError as error:
            frames, ours = traceback.extract_tb(error.__traceback__), str(Path(__file__).parent)
            own = next((frame for frame in frames if not frame.filename.startswith(ours)), frames[-1])
            raise AssertionError(
                f"{rule.name} raises {type(error).__name__} in {check.__name__}. {own.filename}, "
                f"line {own.lineno}: {own.line}"
            ) from error


def check_ordeal(rule: Rule | type[Rule] | str) -> None:
    """It gets over each fault of the `ordeal`: dead and vetoed actions, wild payoffs and a stuck sensor."""
    failed = [
        f"{trial.fault}: regret {trial.regret:.0%}, against {trial.usual_regret:.0%} without it"
        for trial in ordeal(rule)
        if not trial.passed
    ]
    _require(not failed, as_rule(rule), f"fails the ordeal. {'. '.join(failed)}")


def _require(condition: object, rule: Rule, problem: str) -> None:
    if not condition:
        raise AssertionError(f"{rule.name} {problem}.")


def _game(rule: Rule, seed: int = 0) -> Table:
    """Some tied payoffs. Two players with unequal action counts, or three alike if they watch one another."""
    count = rule.moves.actions if rule.moves else 2
    shape = (count,) * 3 if rule.traits.observes else (count, count if rule.moves else 3)
    return Table(np.random.default_rng(seed).integers(1, 8, (*shape, len(shape))) / 8)


def check_declaration(rule: Rule) -> None:
    """It describes itself, and survives a trip through a scenario file."""
    _require(type(rule).summary(), rule, "has no docstring")
    shapes = [shape for value in rule.given.values() for shape in value.shapes]
    functions = [shape.function for shape in shapes if isinstance(shape, FunctionShape)]
    plugins = {"rule": type(rule)} | {function.__name__: function for function in functions}
    loaded = build_rule(tomllib.loads(tomli_w.dumps(rule.describe())), plugins)
    _require(loaded == rule, rule, "changes when saved and loaded")


def check_seeds(rule: Rule) -> None:
    """A seed fixes each run, whatever the threads and the other runs."""
    game = _game(rule)
    settings = with_needed_scaling(game, rule, {"steps": 100, "seed": 1, "record": "actions"})
    many = run_silently(game, rule, settings | {"runs": 37, "threads": 2})["actions"]
    few = run_silently(game, rule, settings | {"runs": 3, "threads": 1})["actions"]
    _require(np.array_equal(many[:3], few), rule, "gives different runs for one seed")


def check_compiled_matches_plain(rule: Rule) -> None:
    """Compiled code plays exactly as the same functions do in plain Python, from any start."""
    game = _game(rule)
    for start in (None, (1,) * game.players):
        settings = with_needed_scaling(
            game, rule, {"steps": 150, "runs": 17, "seed": 2, "start": start, "record": "actions"}
        )
        compiled = run_silently(game, rule, settings)["actions"].values
        for run in (0, 16):
            for step, played in enumerate(reference.play(make_plan(game, rule, **settings), run)):
                same = played.actions == compiled[run, step].tolist()
                _require(same, rule, f"plays differently when compiled, from step {step}")


def check_awkward_games(rule: Rule) -> None:
    """No state becomes NaN, and no strategy stops summing to 1, with one action, all ties or huge payoffs."""
    shape = _game(rule).payoffs.shape
    games = [Table(np.full(shape, 0.5)), Table(np.where(_game(rule).payoffs > 0.5, 1e6, -1e6))]
    if not (rule.moves or rule.traits.observes):
        games.append(Table([[[0.25, 0.5], [0.5, 0.75]]]))
    for game in games:
        plan = make_plan(game, rule, **with_needed_scaling(game, rule, {"steps": 100, "runs": 1, "seed": 3}))
        for played in reference.play(plan, 0):
            for state in played.states:
                has_nan = any(np.isnan(value).any() for value in state.values())
                _require(not has_nan, rule, "has NaN in its state")
                strategy = np.array(state.get("strategy", [1.0]))
                is_distribution = strategy.min() >= 0 and abs(strategy.sum() - 1) < 1e-9
                _require(is_distribution, rule, "has a strategy that is no distribution")


def check_exact_law(rule: Rule) -> None:
    """If it is finite, its simulated profiles follow the law of its exact chain."""
    if not rule.traits.finite:
        return
    for seed, step in ((4, 3), (5, 200)):
        game, runs = _game(rule, seed), 20_000
        settings = with_needed_scaling(
            game, rule, {"steps": step + 1, "runs": runs, "seed": seed, "record": "summary"}
        )
        played = np.ravel_multi_index(
            tuple(run_silently(game, rule, settings)["final_actions"].values.T), game.actions
        )
        law = law_at(game, rule, step, rescale=settings["rescale"]).values.ravel().clip(0, 1)
        counts = np.bincount(played, minlength=len(law))
        tails = np.minimum(stats.binom.cdf(counts, runs, law), stats.binom.sf(counts - 1, runs, law))
        _require(
            tails.min() > _FALSE_ALARM / (4 * len(law)), rule, f"does not follow its exact law at step {step}"
        )


CHECKS: tuple[Callable[[Rule], None], ...] = (
    check_declaration,
    check_seeds,
    check_compiled_matches_plain,
    check_awkward_games,
    check_exact_law,
)

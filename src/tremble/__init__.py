"""Payoff-based learning in games: simulate a rule at C speed, from one short definition."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tremble.errors import BlackBoxError, NotUniqueError, TooLargeError, TrembleError, TrembleWarning
from tremble.version import __version__

if TYPE_CHECKING:
    from tremble import exact, games, noise, rules, testing
    from tremble.engine.simulation import simulate
    from tremble.files.games import load_game, save_game
    from tremble.files.plugins import load_plugins
    from tremble.files.results import load_results, save_results
    from tremble.files.scenario import Scenario
    from tremble.games import is_equilibrium, pure_nash
    from tremble.live.agent import Agent
    from tremble.report.plots.simulation import plot
    from tremble.rules import schedules
    from tremble.studies.analysis import analyze
    from tremble.studies.comparison import compare
    from tremble.studies.summarizing import summarize
    from tremble.studies.sweeps.sweep import sweep
    from tremble.studies.tuning import tune

# Imported on first use, so that `tremble --help` loads neither Numba nor xarray.
_MODULES = {
    "exact": "exact",
    "games": "games",
    "noise": "noise",
    "rules": "rules",
    "testing": "testing",
    "schedules": "rules.schedules",
}
_HOMES = {
    "Agent": "live.agent",
    "Scenario": "files.scenario",
    "analyze": "studies.analysis",
    "compare": "studies.comparison",
    "sweep": "studies.sweeps",
    "tune": "studies.tuning",
    "is_equilibrium": "games",
    "load_game": "files.games",
    "load_plugins": "files.plugins",
    "load_results": "files.results",
    "plot": "report.plots",
    "pure_nash": "games",
    "save_game": "files.games",
    "save_results": "files.results",
    "simulate": "engine.simulation",
    "summarize": "studies.summarizing",
}

__all__ = [
    "Agent",
    "BlackBoxError",
    "NotUniqueError",
    "Scenario",
    "TooLargeError",
    "TrembleError",
    "TrembleWarning",
    "__version__",
    "analyze",
    "compare",
    "exact",
    "games",
    "is_equilibrium",
    "load_game",
    "load_plugins",
    "load_results",
    "noise",
    "plot",
    "pure_nash",
    "rules",
    "save_game",
    "save_results",
    "schedules",
    "simulate",
    "summarize",
    "sweep",
    "testing",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"tremble.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"tremble.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'tremble' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

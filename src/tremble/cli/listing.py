"""The commands ``games`` and ``rules``."""

from typing import Annotated, Any

import typer

import tremble
from tremble.cli.options import Json, Plugins
from tremble.cli.output import emit
from tremble.display import Grid, Page, yes_no
from tremble.errors import TrembleError


def games(as_json: Json = False) -> None:
    """List the catalogue of games."""
    from tremble.games import CATALOGUE
    from tremble.games.base import size_text

    data, rows = [], []
    for name, entry in CATALOGUE.items():
        game, summary, parameters = entry.build(), entry.summary, entry.parameters
        data.append({"name": name, "players": game.players, "summary": summary, "parameters": parameters})
        rows.append((name, size_text(game), summary, ", ".join(parameters)))
    emit(as_json, data, [Grid(["Game", "Size", "What it is", "--game-set"], rows)])


def _ordeal(rule: "type[tremble.rules.Rule]") -> tuple[list[dict[str, Any]] | None, Page]:
    """How it fares live at its defaults, as data and as a page."""
    from tremble.live.ordeal import ordeal

    try:
        trials = ordeal(rule)
    except TrembleError as error:
        return None, [f"It could not be tried on a live plant. {error}"]
    failed = sum(not trial.passed for trial in trials)
    verdict = f"fails {failed} of" if failed else "passes all"
    rows = [
        (trial.fault, f"{trial.regret:z.0%}", f"{trial.usual_regret:z.0%}", yes_no(trial.passed))
        for trial in trials
    ]
    page: Page = [
        f"On a live plant it {verdict} {len(trials)} trials. Random play has a regret of 100%.",
        Grid(["Fault", "Regret after it", "Without it", "Passes"], rows),
    ]
    return [trial._asdict() | {"passed": trial.passed} for trial in trials], page


def rules(
    name: Annotated[
        str | None, typer.Argument(help="Describe this rule, and try it on a plant that goes wrong.")
    ] = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """List the learning rules, or describe one."""
    from tremble.report import listings
    from tremble.rules import registry

    plugins = tremble.load_plugins(*plugin or [])
    if name is not None:
        rule = registry.find(name, plugins)
        trials, page = _ordeal(rule)
        emit(as_json, listings.rule_facts(rule) | {"ordeal": trials}, listings.rule_page(rule) + page)
        return
    found = [registry.find(each, plugins) for each in registry.names(plugins)]
    page = [
        listings.traits_grid(found),
        *(f"{prefix}-NAME: {wrapper.summary()}" for prefix, wrapper in registry.WRAPPERS.items()),
        "Use 'tremble rules NAME' for a rule's definition and parameters.",
    ]
    emit(as_json, [listings.rule_facts(rule) for rule in found], page)

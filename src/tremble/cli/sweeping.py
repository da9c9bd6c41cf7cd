"""The command ``sweep``."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import tremble
from tremble.cli.options import (
    GameFlags,
    Json,
    Picture,
    RecordedRunFlags,
    Results,
    RuleFlags,
    Scheduler,
    assignments,
    toml_value,
    with_flags,
)
from tremble.cli.output import emit, progress_bar, write_plot
from tremble.errors import TrembleError

_SAMPLING = ("steps", "runs", "seed", "burn_in", "record", "every")


@with_flags
def sweep(
    source: GameFlags,
    learning: RuleFlags,
    run: RecordedRunFlags,
    over: Annotated[
        list[str] | None,
        Option(metavar="NAME=A,B,...", help="Values of rule, noise, or a parameter of the rule or the game."),
    ] = None,
    store: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep cells here as they finish, and resume from it.")
    ] = None,
    scheduler: Scheduler = None,
    out: Results = None,
    picture: Picture = None,
    as_json: Json = False,
) -> None:
    """Simulate every combination of some values. They add to a scenario's [sweep].

    With --method exact, find the stable set of each instead, or with --until, its mean wait.
    """
    from tremble.report import sweeps

    scenario = learning.applied_to(source.scenario(), source.plugins)
    exact = (vars(run)["method"] or scenario.settings.get("method")) == "exact"
    # A scenario may serve simulations too. Its flags are meant for this command, and are refused if unused.
    left_out = [name for name in _SAMPLING if exact and name in scenario.settings]
    kept = {name: value for name, value in scenario.settings.items() if name not in left_out}
    scenario = run.applied_to(dataclasses.replace(scenario, settings=kept), source.plugins)
    if exact and out:
        raise TrembleError("--out holds simulations. For an exact sweep, use --json.")
    if exact and picture and scenario.settings.get("until"):
        raise TrembleError("A sweep of waiting times has no picture. Leave out --plot.")

    def remade(**changes: Any) -> Any:
        return source.scenario(**changes).game if changes else scenario.game

    # Commas inside brackets belong to a value.
    flagged = {
        name: [toml_value(part.strip()) for part in re.split(r",(?![^(\[]*[)\]])", text)]
        for name, text in assignments(over).items()
    }
    axes = {
        name: [_with_plugins(name, value, source.plugins) for value in values]
        for name, values in {**scenario.over, **flagged}.items()
    }
    with progress_bar("Sweeping") as progress:
        results = tremble.sweep(
            scenario.game if scenario.game.origin else remade,
            scenario.rule,
            axes,
            client=scheduler,
            store=store,
            threads=run.threads,
            device=run.device,
            progress=progress,
            noise=scenario.noise,
            **scenario.settings,
        )
    if exact:
        write_plot(results, picture)
        page = sweeps.map_page(results)
        if left_out:
            page.append(f"Exact answers do not use the scenario's {', '.join(left_out)}.")
        emit(as_json, sweeps.map_facts(results), page, picture)
        return
    if out:
        tremble.save_results(results, out)
    write_plot(results, picture)
    emit(as_json, sweeps.sweep_facts(results), sweeps.sweep_page(results), out, picture)


def _with_plugins(name: str, value: Any, plugins: dict[str, Any]) -> Any:
    from tremble.files.scenario import build_rule
    from tremble.rules.schedules.parsing import parse

    if name == "rule":
        return build_rule(value if isinstance(value, dict) else {"name": value}, plugins)
    if name == "noise":
        return tremble.noise.as_noise(value, plugins)
    calls_plugin = isinstance(value, str) and any(f"{function}(t)" in value for function in plugins)
    return parse(value, name, plugins) if calls_plugin else value

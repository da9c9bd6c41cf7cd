"""The command ``agent``."""

import contextlib
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import tremble
from tremble.cli.options import Plugins, RuleFlags, assignments, count, count_option, with_flags
from tremble.disk import remove_leftovers
from tremble.errors import TrembleError


@dataclass
class AgentFlags:
    """Keywords of `tremble.Agent`."""

    actions: Annotated[
        str | None, Option(metavar="A,B,...", help="Names between commas, a JSON list, or a number.")
    ] = None
    seed: Annotated[int | None, count_option("[default: drawn and stored]")] = None
    players: Annotated[int | None, count_option("The number of players, if a default depends on it.")] = None
    most_actions: Annotated[int | None, count_option("The most actions of any player, likewise.")] = None
    player: Annotated[
        int | None, count_option("This player's number. Agents with one seed need different ones.")
    ] = None
    run: Annotated[int | None, count_option("The simulated run to replay.")] = None
    start: Annotated[
        str | None,
        Option(metavar="ACTION", help="Play this first, and start used to it."),
    ] = None
    rescale: Annotated[str | None, Option(metavar="LOW,HIGH", help="Map these payoffs onto [0, 1].")] = None
    clip: Annotated[
        bool | None, Option(help="Clip payoffs to the rule's range instead of refusing them.")
    ] = None


@with_flags
def agent(
    state: Annotated[
        Path, Option(metavar="FILE", help="The agent's JSON state: resumed if it exists, else made.")
    ],
    learning: RuleFlags,
    *,
    scenario: Annotated[
        str | None,
        Option(metavar="FILE", help="Take the rule, actions and scaling of this scenario's --player."),
    ] = None,
    flags: AgentFlags,
    plugin: Plugins = None,
) -> None:
    """Run one live agent over JSON lines on stdin and stdout.

    Send {"op": "ask"}, then {"op": "tell", "step": N, "payoff": X} or {"op": "skip", "step": N}.
    """
    from tremble.disk.locks import sole_writer
    from tremble.live import protocol

    given = {name: value for name, value in vars(flags).items() if value is not None}
    if flags.actions:
        given["actions"] = _actions(flags.actions)
    if flags.rescale:
        given["rescale"] = _json(flags.rescale)
    replies = sys.stdout
    # Anything that a plugin prints must stay off the protocol's stream.
    with contextlib.redirect_stdout(sys.stderr):
        plugins = tremble.load_plugins(*plugin or [])
        base: dict[str, Any] = {}
        if scenario is not None:
            if flags.player is None:
                raise TrembleError("--scenario needs --player, to say which of its players this is.")
            loaded = tremble.Scenario.load(scenario, plugins=plugins)
            base = tremble.Agent.from_scenario(loaded, flags.player).settings
            del base["seed"], base["run"]
        with sole_writer(state):
            served = _resumed_or_new(state, base, given, learning, plugins)
            remove_leftovers(state)
            protocol.serve(served, state, sys.stdin.buffer, replies)


def _resumed_or_new(
    state: Path, base: dict[str, Any], given: dict[str, Any], learning: RuleFlags, plugins: dict[str, Any]
) -> "tremble.Agent":
    """``base`` holds a scenario's settings, if there is one, and ``given`` those of the flags."""
    from tremble.live.agent import Agent, write_state

    if os.path.lexists(state):
        served = Agent.load(state, plugins=plugins)
        asked = Agent(**_settings(served.settings | base, given, learning, plugins))
        for name in ["rule", *base, *given]:
            if served.settings[name] != asked.settings[name]:
                raise TrembleError(
                    f"{state} has {name} {served.settings[name]}, but the flags say {asked.settings[name]}. "
                    "Leave the flag out to resume, or name another file to start afresh."
                )
        return served
    if "actions" not in given and not base:
        raise TrembleError(f"{state} does not exist yet, so a new agent needs --actions or --scenario.")
    served = Agent(**_settings(base or {"rule": {"name": "best-of-two"}}, given, learning, plugins))
    write_state(served, state)
    return served


def _settings(
    saved: dict[str, Any], given: dict[str, Any], learning: RuleFlags, plugins: dict[str, Any]
) -> dict[str, Any]:
    """An agent's keywords, with the flags laid over the ``saved`` ones."""
    from tremble.files.scenario import build_rule

    # The saved most_actions may be too few for other actions, which would hide the real difference.
    settings: dict[str, Any] = saved | ({"most_actions": None} if "actions" in given else {}) | given
    rule = saved["rule"] if learning.rule in (None, saved["rule"]["name"]) else {"name": learning.rule}
    settings["rule"] = build_rule(rule | assignments(learning.values), plugins)
    if "start" in given:
        choices = range(settings["actions"]) if isinstance(settings["actions"], int) else settings["actions"]
        settings["start"] = next((each for each in choices if str(each) == given["start"]), given["start"])
    return settings


def _json(text: str) -> Any:
    try:
        return json.loads(text if text.startswith("[") else f"[{text}]")
    except (ValueError, RecursionError):
        raise TrembleError(f"Cannot read {text!r} as a list of JSON values.") from None


def _actions(text: str) -> Any:
    if text.startswith("["):
        return _json(text)
    if text.isdecimal():
        return count(text)
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise TrembleError(f"--actions {text!r} has an empty name. Remove the extra comma.")
    return names

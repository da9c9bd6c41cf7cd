"""A simulation with every input checked, before any work starts."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tremble.engine.recording import Recording, plan_recording
from tremble.errors import TrembleError, unknown_name, whole_number
from tremble.games.base import Game, Profile, require_game
from tremble.games.equilibria import checked_tolerance
from tremble.noise import Noise, as_noise
from tremble.rules.groups import Group, Rules, as_groups
from tremble.rules.intervals import ANY, NON_NEGATIVE
from tremble.rules.schedules import Constant, Schedule, Setting
from tremble.rules.sensing import Rescale, Sensor, checked_rescale, design_sensor

#: Step numbers must stay exact in float64.
MOST_STEPS = 10**15


@dataclass(frozen=True)
class Learners(Group):
    """A group, with its parameters worked out for this game."""

    values: dict[str, Schedule]
    sensor: Sensor
    noise_size: Schedule


@dataclass(frozen=True)
class Plan:
    game: Game
    groups: list[Learners]
    steps: int
    runs: int
    seed: int
    burn_in: int
    noise: Noise | None
    start: Profile | None
    rescale: Rescale
    clip: bool
    tolerance: float
    recording: Recording
    notes: list[str]
    method: str

    @property
    def halfway(self) -> int:
        """The step that splits the counted steps in two, for judging whether runs have mixed."""
        return (self.burn_in + self.steps) // 2

    @property
    def senses(self) -> bool:
        """Whether what players measure can differ from their payoffs."""
        return self.noise is not None or any(group.sensor != Sensor() for group in self.groups)


def make_plan(
    game: Game,
    rule: Rules,
    *,
    steps: int,
    runs: int,
    seed: int | None = None,
    burn_in: int = 0,
    noise: Noise | str | None = None,
    start: Sequence[int | str] | None = None,
    record: str | Sequence[str] | None = None,
    every: int | None = None,
    rescale: Rescale = False,
    clip: bool = False,
    tolerance: float = 0.0,
    method: str = "steps",
) -> Plan:
    """Check the arguments of `tremble.simulate`."""
    require_game(game)
    steps = whole_number("steps", steps, 1, MOST_STEPS)
    runs = whole_number("runs", runs, 1)
    burn_in = whole_number("burn_in", burn_in, 0)
    if burn_in >= steps:
        raise TrembleError(f"burn_in is {burn_in:,}, which leaves none of the {steps:,} steps to count.")
    noise, rescale = as_noise(noise), checked_rescale(rescale)
    size = Constant(0) if noise is None else noise.size.bind(Setting.of(game.actions), "The noise size")
    size.require(NON_NEGATIVE, "The noise size", steps)
    groups = as_groups(rule, game.players)
    recording = plan_recording(game, groups, record, every, steps, runs)
    whole = Setting.of(game.actions)
    learners = [_prepare(game, whole, group, steps, noise, size, rescale, clip) for group in groups]
    notes = [
        f"{name} compares payoffs exactly, so noise changes its behaviour and its theorem does not apply."
        for name in dict.fromkeys(
            group.rule.name
            for group in learners
            if group.noise_size != Constant(0) and not group.rule.traits.tolerates_noise
        )
    ]
    if method not in ("steps", "events"):
        raise unknown_name("method", method, ["steps", "events"])
    if method == "events":
        _require_quiet_states(game, learners, clip or noise is not None)
    return Plan(
        game,
        learners,
        steps,
        runs,
        secrets.randbits(32) if seed is None else whole_number("seed", seed, 0),
        burn_in,
        noise,
        None if start is None else game.profile(start),
        rescale,
        bool(clip),
        checked_tolerance(tolerance),
        recording,
        notes,
        method,
    )


def _require_quiet_states(game: Game, groups: list[Learners], noisy: bool) -> None:
    reasons = [f"{group.rule.name} is not finite" for group in groups if not group.rule.traits.finite]
    reasons += [
        f"{name} follows a schedule"
        for group in groups
        for name, value in group.values.items()
        if not value.constant
    ]
    if noisy:
        reasons.append("there is noise or clipping")
    if game.in_python:
        reasons.append("the game is a black box")
    if game.timed:
        reasons.append("the game changes with the step")
    if reasons:
        raise TrembleError(
            f"method='events' needs a finite rule with constant rates and no noise, but {reasons[0]}. Use "
            "method='steps'."
        )


def _prepare(
    game: Game,
    whole: Setting,
    group: Group,
    steps: int,
    noise: Noise | None,
    size: Schedule,
    rescale: Rescale,
    clip: bool,
) -> Learners:
    values = group.rule.resolve(replace(whole, actions=whole.actions[group.players]), steps)
    limits = group.rule.payoff_limits(values, steps)
    size = size.select(group.players)
    sensor = Sensor()
    if rescale or limits[0] != ANY:
        largest: Any = size.extremes(steps)[1]
        reach = np.multiply(
            largest, noise.reach if noise else 0, out=np.zeros_like(largest), where=largest > 0
        )
        low, high = game.payoff_bounds
        bounds = low[group.players], high[group.players]
        sensor = design_sensor(group.rule.name, limits, bounds, reach, rescale, clip)
    return Learners(group.rule, group.players, values, sensor, size)

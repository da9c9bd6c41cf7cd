"""A simulation with every input checked, before any work starts."""

from dataclasses import dataclass
from typing import Any

from tremble.errors import TrembleError, require_known, whole_number
from tremble.games.base import Game, Profile, require_game
from tremble.games.equilibria import checked_tolerance, largest_gain
from tremble.model.binding import Lapses, Learners, bind
from tremble.model.census import Census, NotCountableError, step_instead
from tremble.model.columns import Columns, counted_start, starting_profile
from tremble.model.measurement import Rescale, checked_rescale
from tremble.model.recording import Recording, plan_recording
from tremble.model.run import Run
from tremble.model.seeds import draw_seed
from tremble.model.stopping import Stop, as_stop
from tremble.noise import Noise, as_noise
from tremble.rules.groups import Rules
from tremble.rules.schedules import Constant, Schedule
from tremble.rules.schedules.parsing import as_schedule
from tremble.rules.schedules.shapes import FunctionShape

#: Step numbers must stay exact in float64.
MOST_STEPS = 10**15
_METHODS = ("steps", "events", "counts")


@dataclass(frozen=True, kw_only=True)
class Plan(Run):
    """A run's settings in their plain forms, with the game and its players."""

    seed: int
    noise: Noise | None
    start: Profile | None
    game: Game
    groups: list[Learners]
    recording: Recording
    stop: Stop | None = None
    #: Under ``method="counts"``. ``start`` may then be counts.
    census: Census | None = None

    @property
    def halfway(self) -> int:
        """The step that splits the counted steps in two, for judging whether runs have mixed."""
        return (self.burn_in + self.steps) // 2

    @property
    def largest_gain(self) -> float:
        """The most that counts as equilibrium."""
        return largest_gain(self.tolerance)

    @property
    def scheduled(self) -> list[Schedule]:
        """The rules' parameters that change with the step."""
        return [value for group in self.groups for value in group.values.values() if not value.constant]

    @property
    def senses(self) -> bool:
        return self.noise is not None or any(group.senses for group in self.groups)

    @property
    def notes(self) -> list[str]:
        rules = (group.rule for group in self.groups if group.noisy)
        return [
            f"{name} compares payoffs exactly, so noise changes its behaviour and its theorem does not apply."
            for name in dict.fromkeys(rule.name for rule in rules if not rule.traits.tolerates_noise)
        ]


def make_plan(game: Game, rule: Rules, **settings: Any) -> Plan:
    """Check the arguments of `tremble.simulate`. ``settings`` are the fields of `Run`."""
    require_game(game)
    run = Run(**settings)
    steps, runs = whole_number("steps", run.steps, 1, MOST_STEPS), whole_number("runs", run.runs, 1)
    burn_in = whole_number("burn_in", run.burn_in, 0)
    if burn_in >= steps:
        raise TrembleError(f"burn_in is {burn_in:,}, which leaves none of the {steps:,} steps to count.")
    require_known("method", [run.method], _METHODS)
    noise, rescale = as_noise(run.noise), checked_rescale(run.rescale)
    game.require_steps(steps)
    delay, loss = (_unless_zero(name, getattr(run, name)) for name in ("delay", "loss"))
    census = None
    if run.method == "counts":
        census = _census(game, rule, steps, rescale, flawed=bool(noise or run.clip or delay or loss))
    columns = census.columns.labels if census else ()
    start, stop = _checked_start(game, run.start, census), as_stop(run.until)
    if stop:
        stop.require(census.columns if census else Columns.of_players(game)[0], game.players)
        if stop.kind == "equilibrium":
            game.require_probes()
    if census:
        groups = census.groups
    else:
        lapses = Lapses(delay, loss, primed=start is not None)
        groups = bind(game, rule, steps, noise=noise, rescale=rescale, clip=run.clip, lapses=lapses)
    recording = plan_recording(game, groups, run.record, run.every, steps, runs, burn_in, bool(stop), columns)
    checked: dict[str, Any] = vars(run) | {
        "steps": steps,
        "runs": runs,
        "seed": draw_seed() if run.seed is None else whole_number("seed", run.seed, 0),
        "burn_in": burn_in,
        "noise": noise,
        "start": start,
        "delay": delay and delay.describe(),
        "loss": loss and loss.describe(),
        "until": stop and stop.text,
        "record": recording.written,
        "every": recording.asked_every,
        "rescale": rescale,
        "clip": bool(run.clip),
        "tolerance": checked_tolerance(run.tolerance),
    }
    plan = Plan(**checked, game=game, groups=groups, recording=recording, stop=stop, census=census)
    if plan.method == "events" and (reason := _why_never_quiet(plan)):
        raise TrembleError(
            "method='events' needs a finite rule, rates that are numbers or formulas, and no noise, but "
            f"{reason}. Use method='steps'."
        )
    return plan


def _unless_zero(name: str, given: Any) -> Schedule | None:
    schedule = as_schedule(name, 0 if given is None else given)
    return None if schedule == Constant(0) else schedule


def _census(game: Game, rule: Rules, steps: int, rescale: Rescale, flawed: bool) -> Census:
    try:
        if flawed:
            raise NotCountableError(
                "Counts need all who take one action to measure one payoff, so there can be no noise, "
                "clipping, delay or loss."
            )
        census = Census(game, rule, steps, rescale)
        if not census.has_one_rule:
            raise NotCountableError("Simulating counts needs one rule and one timing. Its values may differ.")
    except NotCountableError as error:
        raise TrembleError(f"{error} {step_instead(game)}") from None
    return census


def _checked_start(game: Game, given: Any, census: Census | None) -> Profile | None:
    if given is None:
        return None
    if census and (counts := counted_start(game, given)) is not None and len(counts) != game.players:
        return tuple(counts.tolist())
    start = starting_profile(game, given)
    if game.unavailable and (barred := game.unavailable.at(0)[range(game.players), start]).any():
        player = int(barred.argmax())
        raise TrembleError(
            f"start gives player {player} the action {game.labels(player)[start[player]]}, which is "
            "unavailable at step 0."
        )
    return start


def _why_never_quiet(plan: Plan) -> str | None:
    """Why the length of a quiet stretch cannot be drawn."""
    for group in plan.groups:
        if reason := group.spec.why_not_finite():
            return reason
        for name, value in group.values.items():
            if any(isinstance(shape, FunctionShape) for shape in value.shapes):
                return f"{name} is a Python function, which could do anything at a step that is skipped"
    if plan.clip or plan.noise is not None:
        return "there is noise or clipping"
    if plan.delay is not None or plan.loss is not None:
        return "measurements are late or lost"
    if plan.game.in_python:
        return "the game is a black box"
    return "the game changes with the step" if plan.game.timed else None

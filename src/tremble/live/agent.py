"""One player, run live."""

from __future__ import annotations

import ctypes
import numbers
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tremble.disk import FilePath, reading
from tremble.disk.locks import sole_writer
from tremble.engine import streams
from tremble.engine.cpu import rule_kernels
from tremble.engine.cpu.batch import rule_failure
from tremble.engine.cpu.cohorts import PARAMETERS, SLOTS, CohortState, rule_cohorts
from tremble.errors import PayoffRangeError, TrembleError, finite_array, finite_number, whole_number
from tremble.files.scenario import Scenario, build_rule
from tremble.limits import MOST_ACTIONS, MOST_PLAYERS
from tremble.live import state_file
from tremble.model.binding import Learners, bind_group
from tremble.model.measurement import checked_rescale
from tremble.model.player import DTYPES
from tremble.model.seeds import draw_seed
from tremble.rules import Rule
from tremble.rules.groups import Group, as_groups
from tremble.rules.registry import as_rule
from tremble.rules.revision import OneAtRandom
from tremble.rules.schedules import Setting

_KERNEL = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)
#: What an agent is made with, beside its rule. Its compiled state is built from them, once.
_SETTINGS = ("actions", "seed", "players", "player", "run", "start", "rescale", "clip", "most_actions")
_READ_ONLY = frozenset({"rule", *_SETTINGS, "step", "last_payoff", "clipped", "state", "settings"})


class Agent:
    """A player that is asked for an action, and then told the payoff that it brought.

    With the same ``seed``, ``run`` and ``player``, and the same payoffs, it plays exactly as that player of
    `tremble.simulate` does. Its attributes can be read, but not set.

    Parameters
    ----------
    actions
        A list of anything, from which `ask` returns one, or a number of actions.
    players
        Needed if a default depends on it. A per-player parameter has this many values.
    start
        One of ``actions``: where the system is now. It is played first, and the agent starts used to it.
    rescale
        Map payoffs from this (lowest, highest) onto [0, 1] before the rule sees them.
    clip
        Clip payoffs to the rule's range, instead of refusing them.
    most_actions
        The most actions of any player, if a default depends on it and it is not this agent's own number.
    """

    def __init__(
        self,
        rule: Rule | str,
        actions: int | Sequence[Any],
        seed: int | None = None,
        *,
        players: int | None = None,
        player: int = 0,
        run: int = 0,
        start: Any = None,
        rescale: tuple[float, float] | None = None,
        clip: bool = False,
        most_actions: int | None = None,
    ) -> None:
        self.rule = as_rule(rule)
        if self.rule.revision == OneAtRandom():
            raise TrembleError(
                f"Under {self.rule.name} one drawn player revises, and an agent cannot know when it is "
                "drawn. Let each revise by chance instead, with the rule's keyword revision."
            )
        self.actions = _checked_actions(actions)
        self.seed = draw_seed() if seed is None else whole_number("seed", seed, 0)
        self.players = None if players is None else whole_number("players", players, 1, MOST_PLAYERS)
        self.player = whole_number("player", player, 0, (self.players or MOST_PLAYERS) - 1)
        self.run, self.clip = whole_number("run", run, 0), bool(clip)
        self.most_actions = whole_number("most_actions", most_actions or len(self.actions), len(self.actions))
        self.start = None if start is None else _plain(start)
        if start is not None and self.start not in self.actions:
            raise TrembleError(f"start must be one of the actions, not {reprlib.repr(start)}.")
        self.rescale = checked_rescale(False if rescale is None else rescale)
        if self.rescale is True:
            raise TrembleError("An agent knows no game, so rescale must be (lowest payoff, highest payoff).")
        self._step, self._clipped = 0, 0
        self._last_payoff: float | None = None
        self._pending: int | None = None
        self._settling = start is not None
        self._build(self._check_through(1))
        self._call(self._kernels.start)
        self._read_only = _READ_ONLY | set(self.rule.keywords())

    def __setattr__(self, name: str, value: Any) -> None:
        self._require_writable(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._require_writable(name)
        super().__delattr__(name)

    def _require_writable(self, name: str) -> None:
        if name in vars(self).get("_read_only", ()):
            raise AttributeError(
                f"An agent's {name} cannot be set. Make a new Agent with the settings that you want, and "
                "with start=agent.ask() to carry on from its present action."
            )

    @classmethod
    def from_scenario(cls, scenario: Scenario, player: int, seed: int | None = None) -> Agent:
        """One player of a scenario, with the rule, actions, start and scaling that it has there.

        Its actions are their names. The scenario's noise and seed are not used.
        """
        game, settings = scenario.game, scenario.settings
        if scenario.rule is None:
            raise TrembleError("This scenario has no [rule] for an agent to follow.")
        player = whole_number("player", player, 0, game.players - 1)
        [group] = (group for group in as_groups(scenario.rule, game.players) if player in group.players)
        # A group's values are in its own order, and an agent's are in the players'.
        position = np.full(game.players, group.players.tolist().index(player))
        position[group.players] = np.arange(len(group.players))
        spread = {name: value.select(position) for name, value in group.rule.given.items() if value.players}
        rescale, start = settings.get("rescale") or None, settings.get("start")
        if rescale is True:
            low, high = game.payoff_bounds
            rescale = float(low[group.players].min()), float(high[group.players].max())
        return cls(
            group.rule.replace(**spread),
            game.action_names(player),
            seed,
            players=game.players,
            player=player,
            start=None if start is None else game.action_names(player)[game.profile(start)[player]],
            rescale=rescale,
            clip=bool(settings.get("clip")),
            most_actions=max(game.actions),
        )

    def _check_through(self, steps: int) -> Learners:
        """Check the schedules that far, and return this player as a group of one."""
        per_player = [value.players for value in self.rule.given.values() if value.players]
        count = (self.players or per_player[0]) if per_player else 1
        if per_player and self.player >= count:
            raise TrembleError(
                f"player is {self.player}, but the parameters have values for {count} players."
            )
        setting = Setting(np.full(count, len(self.actions)), self.players, self.most_actions)
        group = Group(self.rule, np.full(count, self.player))
        bound = bind_group(group, setting, steps, None, rescale=self.rescale, clip=self.clip)
        self._limits, self._checked = bound.limits, steps
        return bound.member(self.player if per_player else 0)

    def _build(self, learner: Learners) -> None:
        self._spec, self._sensor = learner.spec, learner.sensor
        [cohort] = rule_cohorts(learner, np.array([len(self.actions)]), settles=self._settling, unroll=False)
        self._action, self._measured = np.zeros(1, dtype=np.int32), np.zeros(1)
        self._observed = {
            field: np.zeros(field.length or 1, DTYPES[field.kind])
            for field in self._spec.observed_fields(len(self.actions))
        }
        shared = {rule_kernels.shared_name(field): array for field, array in self._observed.items()}
        shared |= {"_action": self._action, "_measured": self._measured}
        self._state = CohortState(cohort, self.seed, np.array([[self.run]]), shared)
        self._segment = self._state.segments(1)[0].tolist()
        self._kernels, self._miss = (
            cohort.program.kernels,
            rule_kernels.miss_kernel(self._spec, cohort.program),
        )

    def _call(self, kernel: int) -> None:
        if not kernel:
            return
        self._state.load_parameters(np.array([self.step]))
        before = [array.copy() for array in self._state.arrays.values()]
        if fault := _KERNEL(kernel)(self._segment[SLOTS], 0, 0, 1, self._segment[PARAMETERS], self.step):
            for array, old in zip(self._state.arrays.values(), before, strict=True):
                array[...] = old
            raise rule_failure(self._state.cohort, fault, self.step)

    def ask(self) -> Any:
        """The action to play at this step. Asking again gives the same one."""
        return self.actions[self.ask_index()]

    def ask_index(self) -> int:
        """`ask`, as a position in ``actions``."""
        if self._pending is None:
            if self.step >= self._checked:
                try:
                    self._check_through(4 * self.step)
                except TrembleError:
                    # A schedule that goes wrong later is no reason to stop now.
                    self._check_through(self.step + 1)
            if self._settling:
                self._action[0] = self.actions.index(self.start)
            else:
                self._call(self._kernels.act)
            self._pending = int(self._action[0])
        return self._pending

    def tell(self, /, payoff: float, **observed: Any) -> None:
        """Learn from the payoff of the action just asked for. If anything is refused, nothing changes.

        A rule that observes more is told each of those fields too, such as ``peer_action``, which is an
        index, and ``peer_payoff``.
        """
        self._require_pending("tell")
        given = checked_payoff(payoff)
        self._measured[0] = measured = self._measure(given)
        if observed or self._observed:
            self._observe(observed)
        self._call(self._kernels.settle if self._settling else self._kernels.learn)
        self._settling = False
        self._clipped += measured != self._sensor.scaled(given)
        self._end_step(given)

    def _measure(self, given: float) -> float:
        scaled = self._sensor.scaled(given)
        measured, (allowed, reason) = self._sensor.clipped(scaled), self._limits
        if not allowed.holds(measured):
            became = f", rescaled to {scaled:g}" if self.rescale else ""
            raise PayoffRangeError(
                f"{self.rule.name} needs payoffs {allowed}{f' ({reason})' if reason else ''}, but was told "
                f"{given:g}{became}. Make the agent with a rescale=(low, high) that covers its payoffs, or "
                "with Agent.from_scenario. For a rare outlier, skip the step or use clip=True."
            )
        return measured

    def _observe(self, observed: Mapping[str, Any]) -> None:
        names = [field.name for field in self._observed]
        if observed.keys() != set(names):
            raise TrembleError(f"{self.rule.name} must be told exactly: {', '.join(['payoff', *names])}.")
        for field, array in self._observed.items():
            if field.kind is not float:
                most = len(self.actions) - 1 if field.name.endswith("action") else 2**31 - 1
                array[0] = whole_number(field.name, observed[field.name], 0, most)
                continue
            payoffs = finite_array(field.name, observed[field.name])
            if payoffs.shape != (array.shape if field.length else ()):
                raise TrembleError(
                    f"{field.name} must be one payoff{' for each action' if field.length else ''}."
                )
            array[:] = [self._measure(payoff) for payoff in payoffs.flat]

    def skip(self) -> None:
        """End this step with no measurement. The agent learns nothing, but its clock moves on."""
        self._require_pending("skip")
        self._call(self._miss)
        self._end_step(None)

    def _require_pending(self, verb: str) -> None:
        if self._pending is None:
            raise TrembleError(f"No action is waiting for a payoff. Call ask before each {verb}.")
        self._action[0] = self._pending

    def _end_step(self, payoff: float | None) -> None:
        self._step, self._last_payoff, self._pending = self.step + 1, payoff, None

    @property
    def step(self) -> int:
        """The step that is being played, or will be next. A skipped step counts."""
        return self._step

    @property
    def last_payoff(self) -> float | None:
        """The payoff of the step before, or None if that was skipped."""
        return self._last_payoff

    @property
    def clipped(self) -> int:
        """How many payoffs were clipped."""
        return self._clipped

    @property
    def state(self) -> dict[str, Any]:
        """A copy of the rule's state, such as an automaton's ``strategy``."""
        return {name: self._state.arrays[name][0, 0, 0].tolist() for name in self._spec.state}

    @property
    def settings(self) -> dict[str, Any]:
        """What the agent was made with, as plain data."""
        return {"rule": self.rule.describe()} | {name: getattr(self, name) for name in _SETTINGS}

    def _contents(self) -> dict[str, Any]:
        return {
            "settings": self.settings,
            "step": self.step,
            "pending": self._pending,
            "settling": self._settling,
            "last_payoff": self.last_payoff,
            "clipped": self.clipped,
            "state": self.state,
            "random": [int(self._state.arrays[word].item()) for word in streams.WORDS],
        }

    def save(self, path: FilePath) -> None:
        """Write all that is needed to go on exactly. An earlier file is replaced only by a whole one.

        It is refused while another writer, such as ``tremble agent``, is using the file.
        """
        with sole_writer(path):
            write_state(self, path)

    @classmethod
    def load(cls, path: FilePath, *, plugins: Mapping[str, Any] | None = None) -> Agent:
        """An agent saved by `save`. A rule or schedule of your own must be in ``plugins``."""
        with reading(path):
            contents = state_file.read(path)
            settings = contents["settings"]
            agent = cls(**settings | {"rule": build_rule(settings["rule"], plugins or {})})
            agent._restore(contents)
        return agent

    def _restore(self, contents: Mapping[str, Any]) -> None:
        shapes = {name: np.shape(value) for name, value in contents["state"].items()}
        if shapes != {name: np.shape(value) for name, value in self.state.items()}:
            raise TrembleError(
                f"It was saved when {self.rule.name} had other state fields: {', '.join(shapes)}."
            )
        random = dict(zip(streams.WORDS, contents["random"], strict=True))
        for name, value in (contents["state"] | random).items():
            self._state.arrays[name][0, 0, 0] = np.array(value, dtype=np.float64)
        self._step, self._pending, self._settling = (
            contents["step"],
            contents["pending"],
            contents["settling"],
        )
        self._last_payoff, self._clipped = contents["last_payoff"], contents["clipped"]
        self._check_through(self.step + (self._pending is not None) or 1)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy must not share the addresses that compiled code writes to.
        return _rebuilt, (self.settings | {"rule": self.rule}, self._contents())

    def __repr__(self) -> str:
        return f"<Agent {self.rule!r}: player {self.player}, {len(self.actions)} actions, step {self.step:,}>"


def write_state(agent: Agent, path: FilePath) -> None:
    """`Agent.save`, for a caller that is the file's sole writer already."""
    state_file.write(path, agent._contents())


def checked_payoff(payoff: Any) -> float:
    if payoff is None or isinstance(payoff, bool):
        raise TrembleError(f"The payoff must be a number, not {payoff}. For a missing one, use skip.")
    return finite_number("The payoff (use skip for a missing one)", payoff)


def _rebuilt(settings: dict[str, Any], contents: Mapping[str, Any]) -> Agent:
    agent = Agent(**settings)
    agent._restore(contents)
    return agent


def _plain(action: Any) -> Any:
    """NumPy values as Python's and lists as tuples, so that an action survives a trip through JSON."""
    action = action.tolist() if isinstance(action, np.ndarray | np.generic) else action
    return tuple(map(_plain, action)) if type(action) in (list, tuple) else action


def _checked_actions(actions: Any) -> tuple[Any, ...]:
    if isinstance(actions, numbers.Number):
        return tuple(range(whole_number("actions", actions, 1, MOST_ACTIONS)))
    if not isinstance(actions, Sequence | np.ndarray) or isinstance(actions, str):
        raise TrembleError(f"actions must be a list or a number, not {reprlib.repr(actions)}.")
    whole_number("The number of actions", len(actions), 1, MOST_ACTIONS)
    return tuple(map(_plain, actions))

"""One player, run live."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tremble.disk import FilePath, reading
from tremble.disk.locks import sole_writer
from tremble.display import Displayed, Page
from tremble.engine.streams import WORDS
from tremble.errors import whole_number
from tremble.files.scenario import Scenario, build_rule
from tremble.live import state_file
from tremble.live.fleet import Fleet
from tremble.live.inputs import checked_payoff
from tremble.live.settings import scenario_keywords
from tremble.model.backing_off import BACKING_OFF
from tremble.model.interruptions import ABSENT
from tremble.rules import Rule
from tremble.rules.groups import as_groups
from tremble.rules.registry import as_rule

if TYPE_CHECKING:
    from tremble.report.plots.sketch import Sketch

#: What an agent is made with, beside its rule.
_SETTINGS = (
    *("actions", "seed", "players", "player", "run", "start"),
    *("rescale", "clip", "most_actions", "signals"),
)
#: The fields that a file holds as they are.
_TURN = ("_played", "_start", "_frozen_at", "_idle", "signal")
#: State that a live agent adds to its rule's.
_LIVE = {*BACKING_OFF.state, ABSENT}
_READ_ONLY = frozenset({"rule", *_SETTINGS, "step", "last_payoff", "clipped", "frozen", "state", "settings"})


class Agent(Displayed):
    """A player that is asked for an action, and then told the payoff that it brought. It is a `Fleet` of one.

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
        Clip payoffs to the range of ``rescale``, or else to the rule's, instead of refusing them.
    most_actions
        The most actions of any player, if a default depends on it and it is not this agent's own number.
    signals
        For a `tremble.rules.Contextual` rule, the values that the signal can take, or how many.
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
        signals: int | Sequence[Any] | None = None,
    ) -> None:
        self._fleet = Fleet(
            as_rule(rule),
            [actions],
            seed,
            players=players,
            player=player,
            run=run,
            start=_one(start),
            rescale=rescale,
            clip=clip,
            most_actions=most_actions,
            signals=signals,
        )
        made = self._fleet._settings
        self.actions, self.start = tuple(made.actions[0]), made.start and made.start[0]
        self.seed, self.players, self.player, self.run = made.seed, made.players, made.player, made.run
        self.rescale, self.clip, self.most_actions = made.rescale[0], made.clip, made.most_actions
        self.signals = made.signals and tuple(made.signals)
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
                f"An agent's {name} cannot be set. Make a new Agent with the settings that you want, or "
                "change a parameter of its rule with retune."
            )

    @classmethod
    def from_scenario(cls, scenario: Scenario, player: int, seed: int | None = None) -> Agent:
        """One player of a scenario, with the rule, actions, start and scaling that it has there.

        Its actions are their names. The scenario's noise and seed are not used.
        """
        game = scenario.game
        player = whole_number("player", player, 0, game.players - 1)
        keywords = scenario_keywords(scenario, [player])
        [group] = (group for group in as_groups(keywords["rule"], game.players) if player in group.players)
        # A group's values are in its own order, and an agent's are in the players'.
        position = np.full(game.players, group.players.tolist().index(player))
        position[group.players] = np.arange(len(group.players))
        spread = {name: value.select(position) for name, value in group.rule.given.items() if value.players}
        timing = {
            name: [each[k] for k in position]
            for name, each in vars(group.rule.revision).items()
            if isinstance(each, tuple)
        }
        rule = group.rule.replace(**spread, revision=dataclasses.replace(group.rule.revision, **timing))
        own = {name: keywords[name] and keywords[name][0] for name in ("actions", "start", "rescale")}
        keywords |= own | {"rule": rule}
        return cls(**keywords, seed=seed, player=player)

    def ask(self, *, signal: Any = None, available: Any = None) -> Any:
        """The action to play at this step, among those ``available`` now. Asking again gives the same one."""
        return self.actions[self.ask_index(signal=signal, available=available)]

    def ask_index(self, *, signal: Any = None, available: Any = None) -> int:
        """`ask`, as a position in ``actions``."""
        return int(self._fleet.ask_index(signal=_one(signal), available=_one_row(available))[0])

    def tell(
        self, /, payoff: float, *, applied: Any = None, step: int | None = None, **observed: Any
    ) -> None:
        """Learn from the payoff of the action just asked for. If anything is refused, nothing changes.

        ``applied`` is the action really played, if that was another. Give the ``step`` that was measured, to
        have a late or repeated measurement refused. A rule that observes more is told each of those fields
        too, such as ``peer_action``, which is an index, and ``peer_payoff``.
        """
        each: dict[str, Any] = {name: [value] for name, value in observed.items()}
        self._fleet.tell(checked_payoff(payoff), applied=_one(applied), step=_one(step), **each)

    def skip(self, *, applied: Any = None, step: int | None = None) -> None:
        """End this step with no measurement. The agent learns nothing, but its clock moves on.

        An action that goes unmeasured again and again is avoided for a time.
        """
        self._fleet.skip(applied=_one(applied), step=_one(step))

    def best(self, *, signal: Any = None, available: Any = None) -> Any:
        """The action that it now holds to be best. See `Fleet.best`."""
        found = self._fleet.best(signal=_one(signal), available=_one_row(available))[0]
        return int(found) if self._fleet._settings.numbered else found

    def learned(self, *, signal: Any = None) -> dict[str, Any]:
        """A copy of its rule's own state, under ``signal`` or else its last one."""
        return self._fleet.learned(signal=_one(signal))[0]

    def freeze(self) -> None:
        """From its next choice on, play the `best` action and learn nothing. The clock runs on."""
        self._fleet.freeze()

    def resume(self) -> None:
        """Explore and learn again."""
        self._fleet.resume()

    def retune(self, plugins: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        """Give parameters of the rule new values, and keep all that was learned. See `Fleet.retune`."""
        self._fleet.retune(plugins, **values)

    @property
    def rule(self) -> Rule:
        return as_rule(self._fleet.rule)

    @property
    def step(self) -> int:
        """The step that is being played, or will be next. A skipped step counts."""
        return int(self._fleet.step[0])

    @property
    def last_payoff(self) -> float | None:
        """The payoff of the step before, or None if that was skipped."""
        payoff = float(self._fleet.last_payoff[0])
        return None if math.isnan(payoff) else payoff

    @property
    def clipped(self) -> int:
        """How many payoffs were clipped."""
        return int(self._fleet.clipped[0])

    @property
    def frozen(self) -> bool:
        return bool(self._fleet.frozen[0])

    @property
    def state(self) -> dict[str, Any]:
        """A copy of the rule's state, such as an automaton's ``strategy``, with that of any wrappers."""
        return {
            name: value for name, value in self._state().items() if name.removeprefix("_all_") not in _LIVE
        }

    def _state(self) -> dict[str, Any]:
        with self._fleet._lock:
            [cohort] = self._fleet._cohorts
            return {name: cohort.kept[name][..., 0].tolist() for name in cohort.spec.state if name != "_idle"}

    @property
    def settings(self) -> dict[str, Any]:
        """Its keywords, as plain data."""
        return {"rule": self.rule.describe()} | {name: getattr(self, name) for name in _SETTINGS}

    def _contents(self) -> dict[str, Any]:
        with self._fleet._lock:
            own = {name: values[..., 0].tolist() for name, values in self._fleet._fields()[0].items()}
            return {
                "settings": self.settings,
                "first_rule": self._fleet._first_rule,
                "step": self.step,
                "pending": own["_action"] if own["_pending"] else None,
                "settling": bool(own["_start"]),
                "last_payoff": self.last_payoff,
                "clipped": self.clipped,
                "state": self._state(),
                "random": [own[word] for word in WORDS],
                "turn": {name: own[name] for name in _TURN if name in own},
            }

    def _restore(self, contents: Mapping[str, Any]) -> None:
        """The agent must be new. Release 0.1.0 stored no ``turn`` or ``first_rule``."""
        pending = contents["pending"]
        own = {
            "_step": contents["step"],
            "_pending": pending is not None,
            "_action": pending or 0,
            "_start": self.actions.index(self.start) + 1 if contents["settling"] else 0,
            "_last_payoff": contents["last_payoff"],
            "_clipped": contents["clipped"],
            **dict.fromkeys(("_played", "_frozen_at", "_idle"), 0),
            **dict(zip(WORDS, contents["random"], strict=True)),
            **contents["state"],
            **contents.get("turn", {}),
        }
        self._fleet._restore([{name: np.array(value, np.float64)[..., None] for name, value in own.items()}])
        self._fleet._first_rule = contents.get("first_rule", self._fleet._first_rule)

    def _write(self, path: FilePath) -> None:
        """`save`, for a caller that is the file's sole writer already."""
        contents = self._contents()
        state_file.write(path, state_file.AGENT, contents | {"state": state_file.spelled(contents["state"])})

    def save(self, path: FilePath) -> None:
        """Write all that is needed to go on exactly. An earlier file is replaced only by a whole one.

        It is refused while another writer, such as ``tremble agent``, is using the file.
        """
        with sole_writer(path):
            self._write(path)

    @classmethod
    def load(cls, path: FilePath, *, plugins: Mapping[str, Any] | None = None) -> Agent:
        """An agent saved by `save`. A rule or schedule of your own must be in ``plugins``."""
        with reading(path):
            contents = state_file.read(path, state_file.AGENT)
            settings = contents["settings"]
            return _rebuilt(settings | {"rule": build_rule(settings["rule"], plugins or {})}, contents)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy must not share the addresses that compiled code writes to.
        return _rebuilt, (self.settings | {"rule": self.rule}, self._contents())

    def page(self) -> Page:
        from tremble.live import showing

        return showing.page(self._fleet, self.player)

    def _sketch(self) -> Sketch:
        from tremble.live import showing

        return showing.sketch(self._fleet, self.player)

    def __repr__(self) -> str:
        return f"<Agent {self.rule!r}: player {self.player}, {len(self.actions)} actions, step {self.step:,}>"


def _rebuilt(settings: dict[str, Any], contents: Mapping[str, Any]) -> Agent:
    agent = Agent(**settings)
    agent._restore(contents)
    return agent


def _one(value: Any) -> Any:
    """As a fleet of one takes it."""
    return None if value is None else [value]


def _one_row(available: Any) -> Any:
    return available[None] if isinstance(available, np.ndarray) else _one(available)

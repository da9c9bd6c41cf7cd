"""Many players, run live."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tremble.arrays import Arrays, Floats, Ints
from tremble.disk import FilePath, reading
from tremble.disk.locks import sole_writer
from tremble.display import Displayed, Page
from tremble.errors import TrembleError
from tremble.files.scenario import Scenario, build_rules
from tremble.live import inputs, measuring, state_file
from tremble.live.cohort import Cohort, Lanes, Sheet
from tremble.live.grouping import carried_over, cohorts_of
from tremble.live.settings import Settings, checked_settings, scenario_keywords
from tremble.live.upgrading import upgraded
from tremble.model.measurement import Sensor
from tremble.rules import ANY
from tremble.rules.groups import Rules, describe_groups

if TYPE_CHECKING:
    from tremble.report.plots.sketch import Sketch

#: A cohort, the lanes of it that a call concerns, and where those agents come in the call's own order.
Part = tuple[Cohort, Lanes, Any]
_NO_SCALING = Sensor()
_NOT_ASKED = "No action is waiting for a payoff{}. Call ask before each tell or skip."
_OTHER_SIGNAL = "This step was asked under another signal{}. End it with tell or skip first."
_LOST = (
    "The pending action{} is not among those available. End the step first, with applied= for the "
    "action that was played."
)


_Method = TypeVar("_Method", bound=Callable[..., Any])


def _alone(method: _Method) -> _Method:
    """Calls from several threads take turns, since all agents share one draft."""

    @functools.wraps(method)
    def locked(fleet: Fleet, /, *arguments: Any, **keywords: Any) -> Any:
        with fleet._lock:
            return method(fleet, *arguments, **keywords)

    return cast(_Method, locked)


class Fleet(Displayed):
    """Agents that are asked for their actions, and told their payoffs, many in one call.

    Each has its own clock, and a call that takes ``agents`` concerns only those. If anything in a call is
    refused, no agent changes. With the same ``seed`` and ``run``, and the same payoffs, a fleet plays exactly
    as that run of `tremble.simulate` does. Any thread may call it.

    Parameters
    ----------
    rule
        One for all, or one for each group, as in `tremble.simulate`.
    actions
        For each agent, a list of anything or a number of actions.
    players, player
        If the fleet is only a part of a game: its number of players, and the number of the first agent.
    start
        Each agent's present action. It is played first, and the agent starts used to it.
    rescale
        Map payoffs from this (lowest, highest) onto [0, 1]. A list has a range for each group.
    clip
        Clip payoffs to the range of ``rescale``, or else to the rule's, instead of refusing them.
    most_actions
        The most actions of any player, if a default depends on it and that player is not in the fleet.
    signals
        For a `tremble.rules.Contextual` rule, the values that the signal can take, or how many.
    """

    __slots__ = (
        *("_all", "_checked", "_cohorts", "_first_rule", "_frozen"),
        *("_homes", "_lanes", "_lock", "_settings"),
    )

    def __init__(
        self,
        rule: Rules,
        actions: Sequence[int | Sequence[Any]],
        seed: int | None = None,
        *,
        players: int | None = None,
        player: int = 0,
        run: int = 0,
        start: Sequence[Any] | None = None,
        rescale: ArrayLike | None = None,
        clip: bool = False,
        most_actions: int | None = None,
        signals: int | Sequence[Any] | None = None,
    ) -> None:
        given = rule, actions, seed, players, player, run, start, rescale, clip, most_actions, signals
        self._lock = threading.RLock()
        self._build(settings := checked_settings(*given))
        #: As it was before any retuning.
        self._first_rule = describe_groups(settings.groups)
        first = None if settings.start is None else inputs.actions(settings, settings.start, self._all)
        for cohort in self._cohorts:
            cohort.start(settings.seed, settings.run, None if first is None else first[cohort.members])

    @classmethod
    def from_scenario(cls, scenario: Scenario, seed: int | None = None) -> Fleet:
        """A scenario's players, with the rules, action names, start and scaling that they have there."""
        return cls(seed=seed, **scenario_keywords(scenario, range(scenario.game.players)))

    def _build(self, settings: Settings) -> None:
        self._settings, self._all = settings, np.arange(len(settings.actions))
        self._cohorts, self._checked, self._frozen = list(cohorts_of(settings)), 1, False
        listens = any("signal" in cohort.spec.turn for cohort in self._cohorts)
        if listens != (settings.signals is not None):
            raise TrembleError(
                "The rule follows a signal, so give signals: a list of its values, or how many it has."
                if listens
                else "The rule would ignore the signals. Use Contextual(rule), or contextual-NAME."
            )
        #: Each agent's cohort, and its lane there.
        self._homes, self._lanes = np.empty((2, len(self)), np.int64)
        for number, cohort in enumerate(self._cohorts):
            self._homes[cohort.members], self._lanes[cohort.members] = number, np.arange(len(cohort.members))

    def _select(self, agents: ArrayLike | None) -> tuple[Ints, list[Part]]:
        if agents is None:
            alone = len(self._cohorts) == 1
            return self._all, [(each, None, slice(None) if alone else each.members) for each in self._cohorts]
        chosen = inputs.chosen_agents(agents, len(self))
        places = [np.flatnonzero(self._homes[chosen] == number) for number in range(len(self._cohorts))]
        pairs = zip(self._cohorts, places, strict=True)
        return chosen, [(cohort, self._lanes[chosen[own]], own) for cohort, own in pairs if len(own)]

    def _refuse(self, wrong: NDArray[np.bool_], agents: Ints, problem: str) -> None:
        """``problem`` has braces where the first of the ``wrong`` agents is to be named."""
        if wrong.any():
            raise TrembleError(problem.format(inputs.of_agent(self._settings, agents[wrong.argmax()])))

    def _drafts(self, chosen: Ints, parts: list[Part], signal: Any, available: Any) -> Iterator[Sheet]:
        """For each part, with any signal and the unavailable actions filled in."""
        signals = None if signal is None else inputs.signals(self._settings, signal, len(chosen))
        barred = None if available is None else inputs.unavailable(self._settings, available, chosen)
        for cohort, lanes, places in parts:
            draft = cohort.draft(lanes)
            if signals is not None and "signal" in cohort.spec.turn:
                draft["signal"] = signals[places]
            draft["unavailable"] = 0 if barred is None else barred[: cohort.actions, places]
            yield draft

    def _named(self, indices: Ints, agents: ArrayLike | None) -> Any:
        if self._settings.numbered:
            return indices
        pairs = zip(self._select(agents)[0].tolist(), indices.tolist(), strict=True)
        return [self._settings.actions[agent][index] for agent, index in pairs]

    @_alone
    def ask(self, agents: ArrayLike | None = None, *, signal: Any = None, available: Any = None) -> Any:
        """Each agent's action at its present step. Asking again gives the same ones.

        They come as an array if the actions were given as numbers, and otherwise as a list. ``signal`` is one
        for all or one each. ``available`` lists for each agent the actions that it may play now, or None for
        all, or has True or False for each action.
        """
        return self._named(self.ask_index(agents, signal=signal, available=available), agents)

    @_alone
    def ask_index(
        self, agents: ArrayLike | None = None, *, signal: Any = None, available: Any = None
    ) -> Ints:
        """`ask`, as positions among each agent's actions."""
        chosen, parts = self._select(agents)
        indices, drafts = np.empty(len(chosen), np.int64), self._drafts(chosen, parts, signal, available)
        for (cohort, lanes, places), draft in zip(parts, drafts, strict=True):
            if "signal" in cohort.spec.turn:
                before = cohort.kept["signal"][... if lanes is None else lanes]
                self._check_signal(draft, before, chosen[places], signal is not None)
            if cohort.scheduled:
                self._check_through(int(draft["_step"].max()) + 1)
            cohort.ask(self._frozen)
            indices[places] = draft["_action"]
            if available is not None:
                lost = draft["unavailable"][draft["_action"], np.arange(draft.count)] != 0
                self._refuse(lost, chosen[places], _LOST)
        for cohort, _, _ in parts:
            cohort.keep()
        return indices

    def _check_signal(self, draft: Sheet, before: Ints, agents: Ints, given: bool) -> None:
        pending = draft["_pending"] != 0
        if given:
            self._refuse(pending & (draft["signal"] != before), agents, _OTHER_SIGNAL)
        elif len(self._settings.signals or ()) > 1:
            self._refuse(~pending, agents, "ask needs the signal{}, since the rule follows one.")

    def _check_through(self, steps: int) -> None:
        """Refuse to play that far if a schedule leaves its range."""
        if steps <= self._checked:
            return
        try:
            reach, groups = 4 * steps, list(self._settings.bound(4 * steps))
        except TrembleError:
            # A schedule that goes wrong later is no reason to stop now.
            reach, groups = steps, list(self._settings.bound(steps))
        self._checked = reach
        for places, group in groups:
            for number in np.unique(self._homes[places]):
                self._cohorts[number].limits = group.limits

    @_alone
    def tell(
        self,
        /,
        payoffs: Any,
        agents: ArrayLike | None = None,
        *,
        applied: Sequence[Any] | Ints | None = None,
        step: ArrayLike | None = None,
        **observed: Any,
    ) -> None:
        """Learn from the payoffs of the actions just asked for, and end the step.

        ``payoffs`` is one for all or one each, and None in a list is a missing one. ``applied`` has the
        action that each agent really played, or None where that was the one asked for. Give the ``step``
        that was measured, to have a late or repeated measurement refused. A rule that observes more is
        told those fields too, with an entry for each agent.
        """
        chosen, parts = self._select(agents)
        self._end_step(chosen, parts, inputs.payoffs(payoffs, len(chosen)), applied, step, observed)

    @_alone
    def skip(
        self,
        agents: ArrayLike | None = None,
        *,
        applied: Sequence[Any] | None = None,
        step: ArrayLike | None = None,
    ) -> None:
        """End the step with no measurement. The agents learn nothing, but their clocks move on.

        An action that goes unmeasured again and again is avoided for a time.
        """
        chosen, parts = self._select(agents)
        self._end_step(chosen, parts, np.full(len(chosen), np.nan), applied, step, None)

    def _end_step(
        self,
        chosen: Ints,
        parts: list[Part],
        payoffs: Floats,
        applied: Any,
        step: ArrayLike | None,
        observed: Mapping[str, Any] | None,
    ) -> None:
        played = None if applied is None else inputs.actions(self._settings, applied, chosen)
        if step is not None:
            self._check_steps(step, chosen)
        if observed is not None:
            names = dict.fromkeys(field.name for cohort, _, _ in parts for field in cohort.observed)
            if parts and observed.keys() != names.keys():
                told = ", ".join(["payoff", *names])
                raise TrembleError(f"{parts[0][0].rule.name} must be told exactly: {told}.")
        for cohort, lanes, places in parts:
            draft, agents = cohort.draft(lanes), chosen[places]
            if not draft["_pending"].all():
                self._refuse(draft["_pending"] == 0, agents, _NOT_ASKED)
            draft["_last_payoff"] = draft["_measured"] = given = payoffs[places]
            if cohort.sensor != _NO_SCALING or cohort.limits[0] != ANY:
                draft["_measured"], clipped = measuring.measured(self._settings, cohort, given, agents)
                draft["_clipped"] += clipped
            if played is not None:
                overruled = (played[places] >= 0) & (played[places] != draft["_action"])
                draft["_overruled"] |= overruled
                draft["_action"] = np.where(overruled, played[places], draft["_action"])
            for field in cohort.observed if observed else ():
                each = inputs.one_each(field.name, (observed or {})[field.name], len(chosen))
                # An agent with no payoff has observed nothing either.
                if (reporting := np.flatnonzero(~np.isnan(given))).size:
                    own = [each[place] for place in np.arange(len(chosen))[places][reporting]]
                    measuring.observe(self._settings, cohort, draft, field, own, reporting, agents[reporting])
            cohort.tell()
        for cohort, _, _ in parts:
            cohort.keep()

    def _check_steps(self, given: ArrayLike, chosen: Ints) -> None:
        named, present = inputs.steps(given, len(chosen)), self.step[chosen]
        if (wrong := named != present).any():
            first = wrong.argmax()
            where, late = inputs.of_agent(self._settings, chosen[first]), named[first] < present[first]
            problem = "already has another measurement, or was skipped" if late else "has not begun"
            raise TrembleError(
                f"Step {named[first]}{where} {problem}. The agent is at step {present[first]}."
            )

    @_alone
    def best(self, agents: ArrayLike | None = None, *, signal: Any = None, available: Any = None) -> Any:
        """The action that each agent now holds to be best, under ``signal`` or else its last one.

        Unless its rule has a `recommend`, that is the commonest of 101 trial draws with its noise turned off.
        Nothing changes.
        """
        chosen, parts = self._select(agents)
        indices, drafts = np.empty(len(chosen), np.int64), self._drafts(chosen, parts, signal, available)
        for (cohort, _, places), _draft in zip(parts, drafts, strict=True):
            indices[places] = cohort.best()
        return self._named(indices, agents)

    @_alone
    def learned(self, agents: ArrayLike | None = None, *, signal: Any = None) -> list[dict[str, Any]]:
        """For each agent, a copy of its rule's own state, under ``signal`` or else its last one."""
        chosen, parts = self._select(agents)
        found: list[dict[str, Any]] = [{} for _ in chosen]
        for (cohort, _, places), _draft in zip(parts, self._drafts(chosen, parts, signal, None), strict=True):
            for name, values in cohort.learned().items():
                for place, value in zip(np.arange(len(chosen))[places], values.tolist(), strict=True):
                    found[place][name] = value
        return found

    @_alone
    def freeze(self, agents: ArrayLike | None = None) -> None:
        """From its next choice on, each agent plays its `best` action and learns nothing. Clocks run on."""
        for cohort, lanes, _ in self._select(agents)[1]:
            draft = cohort.draft(lanes)
            draft["_frozen_at"] = np.where(draft["_frozen_at"], draft["_frozen_at"], draft["_step"] + 1)
            cohort.keep()
        self._frozen = bool(self.frozen.any())

    @_alone
    def resume(self, agents: ArrayLike | None = None) -> None:
        """Let frozen agents explore and learn again."""
        for cohort, lanes, _ in self._select(agents)[1]:
            cohort.draft(lanes)["_frozen_at"] = 0
            cohort.keep()
        self._frozen = bool(self.frozen.any())

    @_alone
    def retune(self, plugins: Mapping[str, Any] | None = None, /, **values: Any) -> None:
        """Give parameters of the rules new values, and keep all that was learned.

        A list has a value for each agent. The t of a schedule is each agent's present step, and its formula
        may call ``plugins``.
        """
        before = self._cohorts
        with self._or_as_it_was():
            self._build(self._settings.retuned(values, plugins))
            self._restore([carried_over(before, cohort) for cohort in self._cohorts])

    @contextlib.contextmanager
    def _or_as_it_was(self) -> Iterator[None]:
        """Undo every change if the block fails."""
        attributes = {name: getattr(self, name) for name in self.__slots__}
        blocks = [
            {dtype: block.copy() for dtype, block in each.kept.blocks.items()} for each in self._cohorts
        ]
        try:
            yield
        except BaseException:
            for name, value in attributes.items():
                setattr(self, name, value)
            for cohort, own in zip(self._cohorts, blocks, strict=True):
                for dtype, block in own.items():
                    cohort.kept.blocks[dtype][...] = block
            raise

    @_alone
    def _each(self, name: str, dtype: type) -> NDArray[Any]:
        values: NDArray[Any] = np.empty(len(self), dtype)
        for cohort in self._cohorts:
            values[cohort.members] = cohort.kept[name]
        return values

    def __len__(self) -> int:
        return len(self._all)

    @property
    def step(self) -> Ints:
        """The step that each agent is playing, or will next. A skipped step counts."""
        return self._each("_step", np.int64)

    @property
    def last_payoff(self) -> Floats:
        """Each agent's payoff at its step before, or NaN if that was skipped."""
        return self._each("_last_payoff", np.float64)

    @property
    def clipped(self) -> Ints:
        """How many of each agent's payoffs were clipped."""
        return self._each("_clipped", np.int64)

    @property
    def frozen(self) -> NDArray[np.bool_]:
        return self._each("_frozen_at", np.bool_)

    @property
    def rule(self) -> Rules:
        return self._settings.rule

    @property
    def seed(self) -> int:
        return self._settings.seed

    @property
    def settings(self) -> dict[str, Any]:
        """Its keywords, as plain data."""
        return self._settings.describe()

    @_alone
    def _fields(self) -> list[Arrays]:
        return [{name: cohort.kept[name].copy() for name in cohort.saved} for cohort in self._cohorts]

    def _restore(self, fields: Sequence[Mapping[str, Any]]) -> None:
        for cohort, own in zip(self._cohorts, fields, strict=True):
            cohort.restore(upgraded(own, cohort, self._settings))
        self._frozen = bool(self.frozen.any())
        self._check_through(int((self.step + self._each("_pending", np.int64)).max()))

    @_alone
    def _write(self, path: FilePath) -> None:
        """`save`, for a caller that is the file's sole writer already."""
        state = [{name: state_file.packed(values) for name, values in own.items()} for own in self._fields()]
        contents = {"settings": self.settings, "first_rule": self._first_rule, "cohorts": state}
        state_file.write(path, state_file.FLEET, contents)

    def save(self, path: FilePath) -> None:
        """Write all agents to one file, to go on exactly. An old file is replaced only by a whole one."""
        with sole_writer(path):
            self._write(path)

    @classmethod
    def load(cls, path: FilePath, *, plugins: Mapping[str, Any] | None = None) -> Fleet:
        """A fleet saved by `save`. A rule or schedule of your own must be in ``plugins``."""
        with reading(path):
            contents = state_file.read(path, state_file.FLEET)
            keywords = contents["settings"] | {
                "rule": build_rules(contents["settings"]["rule"], plugins or {})
            }
            fields = [
                {name: state_file.unpacked(each) for name, each in own.items()} for own in contents["cohorts"]
            ]
            return rebuilt(keywords, contents["first_rule"], fields)

    @_alone
    def __reduce__(self) -> tuple[Any, ...]:
        # A copy must not share the addresses that compiled code writes to.
        return rebuilt, (self.settings | {"rule": self.rule}, self._first_rule, self._fields())

    def page(self) -> Page:
        from tremble.live import showing

        return showing.page(self)

    def _sketch(self) -> Sketch:
        from tremble.live import showing

        return showing.sketch(self)

    def __repr__(self) -> str:
        names = ", ".join(dict.fromkeys(group.rule.name for group in self._settings.groups))
        return f"<Fleet of {len(self):,} {names}: steps {self.step.min():,} to {self.step.max():,}>"


def rebuilt(keywords: dict[str, Any], first_rule: Any, fields: Sequence[Mapping[str, Any]]) -> Fleet:
    fleet = Fleet(**keywords)
    fleet._first_rule = first_rule
    fleet._restore(fields)
    return fleet

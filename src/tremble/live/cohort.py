"""The agents of a fleet that share kernels, and their state.

A kernel runs on a draft: a copy of some agents' state, with a lane for each. Nothing counts until the draft
is kept. So a call can cover any of the agents, and one that fails, or only asks a question, changes nothing.
"""

import ctypes
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tremble.arrays import Arrays, Floats, Ints
from tremble.compiler.player_loop import Column, Layout, compile_kernel
from tremble.engine import streams
from tremble.engine.cpu.batch import rule_failure
from tremble.errors import TrembleError
from tremble.limits import require_memory
from tremble.live import turns
from tremble.model.binding import Learners
from tremble.model.player import DTYPES, PlayerSpec, Role
from tremble.rules.schedules import FLAT, Schedule
from tremble.rules.wrappers.base import unwrapped

Kernel = Callable[..., int]
#: Positions in a cohort, or None for all.
Lanes = Ints | None
_KERNEL = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)
#: How often a rule is asked to act, to find its usual action, and its rates of noise meanwhile.
_VOTES, _QUIET = 101, 1e-9
_MANY_LANES = 500


class Sheet:
    """Each field as (lane,) or (entry, lane). Those of one type lie in one block, to be copied at once."""

    def __init__(
        self, columns: Mapping[Column, int], lanes: int, actions: int, constants: Mapping[str, NDArray[Any]]
    ) -> None:
        own = {column: length for column, length in columns.items() if not column.constant}
        rows = {column.dtype: 0 for column in own}
        first = {}
        for column, length in own.items():
            first[column], rows[column.dtype] = rows[column.dtype], rows[column.dtype] + length
        self.blocks = {dtype: np.zeros((count, lanes), dtype) for dtype, count in rows.items()}
        self._fields = dict(constants)
        for column, length in own.items():
            view = self.blocks[column.dtype][first[column] : first[column] + length]
            self._fields[column.name] = view if column.vector else view[0]
        places = [(self._fields[each.name].ctypes.data, length, lanes) for each, length in columns.items()]
        self._slots = np.array([actions, *np.ravel(places)], dtype=np.int64)
        self.slots: int = self._slots.ctypes.data
        #: The lanes in use.
        self.count = lanes

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._fields[name][..., : self.count]

    def __setitem__(self, name: str, values: Any) -> None:
        self._fields[name][..., : self.count] = values


class Cohort:
    """``group`` has only these agents, with their player numbers. ``members`` are their fleet places."""

    def __init__(self, group: Learners, spec: PlayerSpec, members: Ints, actions: int) -> None:
        self.rule, self.spec, self.members, self.actions = group.rule, spec, members, actions
        self.players, self.sensor, self.limits = group.players, group.sensor, group.limits
        self.values = group.values
        #: The parameters that change with the step.
        self.scheduled = {name: value for name, value in group.values.items() if not value.constant}
        whole = {n: int(group.values[n].terms[FLAT].flat[0]) for n, p in spec.parameters.items() if p.whole}
        fields = spec.fields(actions, whole)
        self.observed = [field for field in fields if field.role is Role.OBSERVED]
        columns = {Column(word, "uint32", shared=word): 1 for word in streams.WORDS}
        for name, kind in {**turns.RECORD, "_measured": float}.items():
            columns[Column(name, DTYPES[kind], shared=name)] = 1
        # Parameters are fields too, since each agent is at its own step of a schedule.
        for name, parameter in spec.parameters.items():
            columns[Column(name, "int64" if parameter.whole else "float64", shared=name)] = 1
        for name, kind, role, length, *_ in fields:
            constant = role is Role.CONSTANT
            column = Column(name, DTYPES[kind], length is not None, "" if constant else name, constant)
            columns[column] = length or 1
        entries = sum(length for column, length in columns.items() if not column.constant)
        require_memory(16.0 * entries * len(members), "The state of these agents", "Use fewer.")
        # Agents are at different points of their turns, which vector code would not repay.
        self._layout, constants = Layout(tuple(columns), (), sparse=True), spec.constants(actions)
        self.kept, self._draft = (Sheet(columns, len(members), actions, constants) for _ in range(2))
        self._lanes: Lanes = None
        for name, value in group.values.items():
            self.kept[name] = value.table([0])[0]
        #: The fields that make an agent what it is.
        self.saved = [*streams.WORDS, *turns.RECORD, *spec.state, *({"signal"} & spec.turn.keys())]
        self._ask = self._compile(turns.asking(spec), output="_action")
        self._tell = self._compile(turns.telling(spec))

    def _compile(self, function: Callable[..., Any], output: str | None = None) -> Kernel:
        return _KERNEL(compile_kernel(function, self._layout, streams.SAMPLERS, ("_action",), output))

    @cached_property
    def _vote(self) -> Kernel:
        return self._compile(turns.voting(self.spec), output="_action")

    @cached_property
    def _show(self) -> Kernel:
        return self._compile(turns.showing(self.spec))

    def draft(self, lanes: Lanes) -> Sheet:
        """A copy of these agents' state, in place of any earlier draft."""
        draft, self._lanes = self._draft, lanes
        draft.count = self.kept.count if lanes is None else len(lanes)
        for dtype, block in self.kept.blocks.items():
            for source, target in _pieces(block, draft.blocks[dtype][:, : draft.count], lanes):
                target[...] = source if lanes is None else source.take(lanes, axis=-1)
        return draft

    def keep(self) -> None:
        if self._lanes is None:
            self.kept, self._draft = self._draft, self.kept
            return
        for dtype, block in self.kept.blocks.items():
            for target, source in _pieces(
                block, self._draft.blocks[dtype][:, : self._draft.count], self._lanes
            ):
                target[..., self._lanes] = source

    def _run(self, kernel: Kernel) -> None:
        draft = self._draft
        if fault := kernel(draft.slots, 0, 0, draft.count, 0, 0):
            steps = self.kept["_step"][... if self._lanes is None else self._lanes]
            raise rule_failure(self, fault, int(steps.min()))  # type: ignore[arg-type]

    def _seed(self, seed: int, run: int) -> None:
        players = self.players if self._lanes is None else self.players[self._lanes]
        for name, word in zip(
            streams.WORDS, streams.seed_streams(seed, streams.DECISIONS, run, players), strict=True
        ):
            self._draft[name] = word

    def _set_parameters(self, steps: Floats) -> None:
        for name, schedule in self.scheduled.items():
            self._draft[name] = _values(schedule, steps, self._lanes)

    def start(self, seed: int, run: int, start: Ints | None) -> None:
        draft = self.draft(None)
        self._seed(seed, run)
        draft["_start"] = 0 if start is None else start + 1
        self._run(self._compile(turns.starting(self.spec)))
        self.keep()

    def ask(self, frozen: bool) -> None:
        """Give each agent of the draft a pending action. ``frozen`` says that some may be frozen."""
        draft = self._draft
        draft["_forced"] = np.where(draft["_frozen_at"], self.best() + 1, 0) if frozen else 0
        self._set_parameters(draft["_step"])
        self._run(self._ask)

    def tell(self) -> None:
        self._run(self._tell)

    def best(self) -> Ints:
        """Each agent's best action. The draft is left as it was."""
        draft = self._draft
        before = {dtype: block[:, : draft.count].copy() for dtype, block in draft.blocks.items()}
        # With the same draws, at the same step, a frozen agent gives the same answer every time.
        draft["_step"] = np.where(draft["_frozen_at"], draft["_frozen_at"] - 1, draft["_step"])
        self._seed(0, 0)
        self._set_parameters(draft["_step"])
        for name in unwrapped(self.rule)[0].traits.vanishing:
            draft[name] = _QUIET
        ready = {dtype: draft.blocks[dtype][:, : draft.count].copy() for dtype in before.keys() - {"uint32"}}
        votes, each = np.zeros((draft.count, self.actions), np.int8), np.arange(draft.count)
        for _ in range(1 if turns.recommends(self.rule) else _VOTES):
            self._put_back(ready)
            self._run(self._vote)
            votes[each, draft["_action"]] += 1
        self._put_back(before)
        return votes.argmax(axis=1)  # type: ignore[no-any-return]

    def _put_back(self, blocks: Arrays) -> None:
        for dtype, block in blocks.items():
            self._draft.blocks[dtype][:, : self._draft.count] = block

    def learned(self) -> Arrays:
        """The innermost rule's fields for the draft's signals, each as (agent, ...)."""
        if "signal" in self.spec.turn:
            self._run(self._show)
        return {name: self._draft[name].T for name in unwrapped(self.rule)[0].state}

    def restore(self, fields: Mapping[str, Any]) -> None:
        """Take the `saved` fields of every agent."""
        draft = self.draft(None)
        if {name: np.shape(value) for name, value in fields.items()} != {
            n: draft[n].shape for n in self.saved
        }:
            raise TrembleError(f"It was saved when {self.rule.name} had other state fields.")
        for name, value in fields.items():
            draft[name] = value
        # An agent that has acted learns with the values of that step.
        self._set_parameters(draft["_step"] * draft["_pending"])
        self.keep()


def _pieces(kept: NDArray[Any], draft: NDArray[Any], lanes: Lanes) -> Iterable[tuple[NDArray[Any], ...]]:
    """Many scattered lanes are copied much quicker row by row."""
    return [(kept, draft)] if lanes is None or len(lanes) < _MANY_LANES else zip(kept, draft, strict=True)


def _values(schedule: Schedule, steps: Floats, lanes: Lanes) -> Floats:
    """Each lane's value, at its own step."""
    columns: Any = slice(None) if lanes is None or schedule.players is None else lanes
    if len(steps) == 1 or steps.min() == steps.max():
        return np.asarray(schedule.table(steps[:1])[0, columns])
    distinct, place = np.unique(steps, return_inverse=True)
    if schedule.players is None:
        return schedule.table(distinct)[:, 0].take(place)
    values = np.empty(len(steps))
    for index, step in enumerate(distinct):
        np.copyto(values, schedule.table([step])[0, columns], where=place == index)
    return values

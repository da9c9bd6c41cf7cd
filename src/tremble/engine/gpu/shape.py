"""What is compiled into a kernel: a player's fields, and how runs and players are spread over threads."""

import dataclasses
import math
from typing import Any

import numpy as np

from tremble.engine import streams
from tremble.engine.plan import Plan
from tremble.errors import TooLargeError
from tremble.games.code import GameCode
from tremble.rules.contract import Rule, Vector
from tremble.rules.schedules import FLAT
from tremble.rules.sensing import Sensor

Fields = tuple[tuple[Any, ...], ...]
STREAM: Fields = tuple((word, "u4") for word in streams.WORDS)
SENSOR_STATE: Fields = (("clipped", "f8"), *STREAM)
SENSOR_PARAMETERS: Fields = tuple((name, "f8") for name in ("noise_size", *Sensor().parameters))
#: Fields that every step sets afresh.
_PASSING: Fields = (("step", "i8"), ("_payoff", "f8"), ("_measured", "f8"), ("_action", "i4"))
_WARP, _THREADS, _MOST_THREADS = 32, 128, 256
_MOST_SHARED_BYTES, _MOST_LOCAL_BYTES = 48 * 1024, 64 * 1024
#: A thread takes up to this many players, or bytes of their state, to spread the fixed cost of a step.
_MOST_PLAYERS_EACH, _REGISTER_BYTES = 4, 192
#: A job with fewer players in all cannot fill a large GPU, and is quickest with a thread for each.
_FILLING_PLAYERS = 2**18


def record(*groups: Fields) -> np.dtype[Any]:
    return np.dtype((np.record, np.dtype([field for group in groups for field in group], align=True)))


@dataclasses.dataclass(frozen=True)
class Shape:
    rule: type[Rule]
    #: Without its data.
    game: GameCode
    state: Fields
    parameters: Fields
    constants: Fields
    players: int
    resources: int
    #: The number of actions if all players have the same, or else 0.
    actions: int
    #: Whether the players' parameters differ.
    per_player: bool
    chosen_start: bool
    noise: str | None
    senses: bool
    recorded: frozenset[str]
    #: Whether the gain at each profile is looked up by its number.
    lists_gains: bool
    fills_gpu: bool

    @property
    def saved(self) -> np.dtype[Any]:
        """What is kept of a player from one launch to the next."""
        return record(self.state, STREAM)

    @property
    def player(self) -> np.dtype[Any]:
        own = (("_payoff_sum", "f8"), ("actions", "i4"))
        return record(self.state, STREAM, self.constants, self.parameters, _PASSING, own)

    @property
    def indexed(self) -> bool:
        return self.game.indexed or self.lists_gains or "occupancy" in self.recorded

    @property
    def shares_actions(self) -> bool:
        return self.indexed or self.game.reads_actions

    @property
    def total_type(self) -> type:
        return np.int32 if self.game.largest_total < 2**31 else np.int64

    @property
    def players_per_thread(self) -> int:
        size = self.saved.itemsize + record(SENSOR_STATE).itemsize * self.senses
        # An index that is not known in advance would push all of a thread's players out of registers.
        scalar = all(len(field) == 2 for field in (*self.state, *self.constants))
        most = min(_MOST_PLAYERS_EACH, _REGISTER_BYTES // size) if self.fills_gpu and scalar else 1
        threads = min(math.ceil(self.players / max(most, 1)), _MOST_THREADS)
        return math.ceil(self.players / threads)

    @property
    def threads_per_run(self) -> int:
        return math.ceil(self.players / self.players_per_thread)

    @property
    def shared_bytes_per_run(self) -> int:
        totals = 2 * np.dtype(self.total_type).itemsize * (self.game.totals + 1)
        return 8 * (self.players + 1) * (1 + self.shares_actions) + totals + 8 * (self.game.values + 2)

    @property
    def runs_per_block(self) -> int:
        """The count that leaves the fewest threads of a block's last warp idle."""
        threads = self.threads_per_run
        most = min(
            (_MOST_THREADS if self.fills_gpu else _THREADS) // threads, 2**14 // self.shared_bytes_per_run
        )

        def merit(runs: int) -> tuple[float, int]:
            used = runs * threads
            return round(used / (_WARP * math.ceil(used / _WARP)), 1), -abs(used - _THREADS)

        return max(range(1, most + 1), key=merit, default=1)

    @property
    def threads_per_block(self) -> int:
        return self.runs_per_block * self.threads_per_run


def shape_of(plan: Plan, code: GameCode) -> Shape:
    game, groups, rule = plan.game, plan.groups, plan.groups[0].rule
    whole = {
        name: max(int(group.values[name].terms[FLAT].max()) for group in groups)
        for name, parameter in rule.parameters.items()
        if parameter.whole
    }
    state = tuple(
        (name, _dtype(kind.kind), (kind.length(max(game.actions), whole),))
        if isinstance(kind, Vector)
        else (name, _dtype(kind))
        for name, kind in rule.state.items()
    )
    constants = [group.rule.constants(count) for group in groups for count in counts_in(plan, group.players)]
    first = [*groups[0].values.values(), groups[0].noise_size]
    shape = Shape(
        rule=type(rule),
        game=dataclasses.replace(
            code, data=None, largest_total=2**31 - 1 if code.largest_total < 2**31 else 2**53
        ),
        state=state,
        parameters=tuple((name, "i8" if name in whole else "f8") for name in rule.parameters),
        constants=tuple((name, "i4", (max(len(own[name]) for own in constants),)) for name in constants[0]),
        players=game.players,
        resources=len(game.resources),
        actions=game.actions[0] if len(set(game.actions)) == 1 else 0,
        per_player=len(groups) > 1 or any(value.players for value in first),
        chosen_start=plan.start is not None,
        noise=None if plan.noise is None else plan.noise.kind,
        senses=plan.senses,
        recorded=plan.recording.names,
        lists_gains=game.listed_gains is not None,
        fills_gpu=plan.runs * game.players >= _FILLING_PLAYERS,
    )
    local_bytes = shape.players_per_thread * shape.player.itemsize
    if shape.shared_bytes_per_run > _MOST_SHARED_BYTES or local_bytes > _MOST_LOCAL_BYTES:
        raise TooLargeError(
            f"One run of {game.players:,} players with this rule does not fit in a GPU block. "
            "Use device='cpu'."
        )
    return shape


def counts_in(plan: Plan, players: Any) -> list[int]:
    """The distinct numbers of actions that these players have."""
    return sorted({plan.game.actions[player] for player in players})


def _dtype(kind: type) -> str:
    return "f8" if kind is float else "i4"

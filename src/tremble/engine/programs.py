"""The kernels that run a rule, or a sensor, for players with a given number of actions."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tremble.engine import replay, streams
from tremble.engine.lanes import Field, Layout, compile_kernel
from tremble.noise import Noise
from tremble.rules.contract import Rule, Vector
from tremble.rules.moves import CONSTANTS
from tremble.rules.primitives import Player, pick, uniform
from tremble.rules.sensing import Sensor

START, ACT, SENSE, LEARN, SETTLE, DRAW = range(6)
#: Up to this length, a vector is read without gather instructions.
_SHORT_VECTOR = 5
_DTYPES = {int: "int32", float: "float64", bool: "int32"}
_STREAM = tuple(Field(word, "uint32") for word in streams.WORDS)
_ACTION = Field("_action", "int32", shared=True, visible=False)
_PAYOFF = Field("_payoff", "float64", shared=True, visible=False)
_MEASURED = Field("_measured", "float64", shared=True, visible=False)
_REVISING = Field("revising", "int32", shared=True)
_ALTERNATIVES = Field("alternatives", "float64", vector=True, shared=True)
_REPLAY = (
    *(Field(f"_{name}", "float64") for name in ("target", "chance")),
    *(
        Field(f"_{phase}_{name}", "float64", shared=True)
        for phase in ("act", "learn")
        for name in ("target", "chance")
    ),
    *(Field(f"_{name}", "int32", shared=True) for name in ("changed", "undo")),
)


class Program(NamedTuple):
    layout: Layout
    #: The address of each phase's kernel, or 0.
    kernels: tuple[int, ...]


def rule_program(
    rule: Rule,
    actions: int | None,
    settles: bool,
    sparse: bool = False,
    replayed: Mapping[str, int] | None = None,
) -> Program:
    """``actions`` is compiled in if given, which lets a rule with vectors vectorise.

    For event skipping, ``replayed`` has the length of each state vector.
    """
    state = tuple(
        Field(name, _DTYPES[kind.kind if isinstance(kind, Vector) else kind], isinstance(kind, Vector))
        for name, kind in rule.state.items()
    )
    extra = (_REVISING,) * rule.traits.one_mover + (_ALTERNATIVES,) * rule.traits.full_information
    constants = (
        Field(name, "int32", vector=True, constant=True) for name in CONSTANTS * rule.traits.restricted_moves
    )
    fields = (*_STREAM, *state, *constants, _ACTION, _MEASURED, *extra)
    parameters = tuple((name, parameter.whole) for name, parameter in rule.parameters.items())
    unrolled = any(field.vector for field in fields) and not sparse
    if unrolled and actions is not None:
        lengths = _short_lengths(rule, actions)
        fields = tuple(dataclasses.replace(field, length=lengths.get(field.name)) for field in fields)
    layout = Layout(fields, parameters, actions if unrolled else None, sparse)
    act, learn, settle = rule.act, rule.learn, rule.function("settle")
    if replayed is not None:
        before = tuple(dataclasses.replace(field, name=f"_old_{field.name}") for field in state)
        layout = dataclasses.replace(layout, fields=(*fields, *before, *_REPLAY), replays=True)
        act, learn = replay.wrapped(act, learn, tuple((name, replayed.get(name)) for name in rule.state))
    # Starting and settling are never replayed.
    plain, played = dataclasses.replace(layout, replays=False), (_ACTION.name, _MEASURED.name)
    kernels = (
        0 if rule.start is Rule.start else compile_kernel(rule.start, plain),
        compile_kernel(act, layout, output=_ACTION.name),
        0,
        compile_kernel(learn, layout, played),
        compile_kernel(settle, plain, played) if settles else 0,
        0,
    )
    return Program(layout, kernels)


def _short_lengths(rule: Rule, actions: int) -> dict[str, int]:
    """The vectors that are short, whatever the parameters' values."""
    per_action = [name for name, kind in rule.state.items() if isinstance(kind, Vector) and not kind.size]
    lengths = dict.fromkeys([*per_action, _ALTERNATIVES.name], actions)
    lengths |= {name: len(vector) for name, vector in rule.constants(actions).items()}
    return {name: length for name, length in lengths.items() if length <= _SHORT_VECTOR}


def miss_kernel(rule: Rule, program: Program) -> int:
    return compile_kernel(rule.miss, program.layout, (_ACTION.name,))


def _no_noise(me: Player) -> float:
    return 0.0


def _uniform_noise(me: Player) -> float:
    return 2.0 * uniform(me) - 1.0


NOISES: dict[str | None, Callable[[Player], float]] = {
    None: _no_noise,
    "uniform": _uniform_noise,
    "gaussian": streams.gaussian,
}


def _sensing(draw: Callable[[Player], float], informed: bool) -> Callable[..., float]:
    def measure(me: Player, payoff: float) -> Any:
        return (payoff + me.size * draw(me) - me.origin) / me.width * me.span + me.bottom

    def sense(me: Player, action: int, payoff: float) -> Any:
        value = measure(me, payoff)
        me.clipped += (value < me.least) | (value > me.most)
        return min(max(value, me.least), me.most)

    def sense_all(me: Player, action: int, payoff: float) -> Any:
        measured = sense(me, action, payoff)
        for k in range(me.actions if me.revising else 0):
            value = min(max(measure(me, me.alternatives[k]), me.least), me.most)
            me.alternatives[k] = measured if k == action else value
        return measured

    return sense_all if informed else sense


def sensor_program(noise: Noise | None, informed: bool) -> Program:
    """A full-information player measures each alternative too, with noise of its own."""
    extra = (_REVISING, _ALTERNATIVES) * informed
    fields = (*_STREAM, Field("clipped", "float64"), _ACTION, _PAYOFF, _MEASURED, *extra)
    layout = Layout(fields, tuple((name, False) for name in ("size", *Sensor().parameters)))
    function = _sensing(NOISES[noise.kind if noise else None], informed)
    kernel = compile_kernel(function, layout, (_ACTION.name, _PAYOFF.name), _MEASURED.name)
    return Program(layout, (0, 0, kernel, 0, 0, 0))


def _draw_mover(me: Player) -> int:
    return pick(me, me.actions)


def mover_program() -> Program:
    """Draws who revises. It is one player per run, whose actions are the candidates."""
    layout = Layout((*_STREAM, Field("_drawn", "int32", shared=True, visible=False)), ())
    return Program(layout, (0, 0, 0, 0, 0, compile_kernel(_draw_mover, layout, output="_drawn")))

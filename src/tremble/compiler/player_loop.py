"""Compile one player's function into a loop over lanes, a lane being one player in one run.

State is stored as one array per field. The loop copies a lane's fields into a `PlayerType`, calls the
function, and copies them back. Lanes are declared independent, so LLVM turns the function's branches into
masks and runs up to 16 lanes per instruction.

A kernel is ``int64 kernel(slots, own_lane, shared_lane, count, parameters, step)``. It returns fault bits.
``slots`` points to the number of actions, then an (address, length, lanes) triple for each column.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tremble.compiler.diagnosis import pointing_at_source
from tremble.compiler.linking import Key, Linker
from tremble.compiler.loops import eager_vectorising, independent_loop
from tremble.compiler.player_type import (
    BAD_ACTION,
    RAISED,
    Attribute,
    PlayerType,
    VectorType,
    refuse_truncation,
)

_WORD = ir.IntType(64)
_kernels: dict[Key, Any] = {}


@dataclass(frozen=True)
class Column:
    """An array with a value, or a vector of them, for each lane."""

    name: str
    dtype: str
    vector: bool = False
    #: The name of its array if that belongs to the whole batch, as actions do, rather than to one cohort.
    shared: str = ""
    #: One vector for all lanes.
    constant: bool = False
    #: The length of a vector, if it is compiled in.
    length: int | None = None
    #: A vector with an entry for each player of the lane's run. It must come after the column ``_player``.
    across: bool = False
    #: An earlier column. Where that is 0, this vector cannot be read.
    only_if: str = ""


@dataclass(frozen=True)
class Layout:
    """Everything about storage that the machine code depends on."""

    columns: tuple[Column, ...]
    #: Names, each with whether it is a whole number.
    parameters: tuple[tuple[str, bool], ...]
    #: The number of actions, if it is compiled in. Own vectors are then stored entry by entry, not lane by
    #: lane, so that neighbouring lanes load together.
    actions: int | None = None
    #: Few lanes revise, so it is cheaper to skip the rest than to mask them.
    sparse: bool = False

    def player_type(self) -> PlayerType:
        attributes = [Attribute("step", types.int64, False), Attribute("actions", types.int32, False)]
        for name, whole in self.parameters:
            attributes.append(Attribute(name, types.int64 if whole else types.float64, False))
        for each in self.columns:
            kind = getattr(types, each.dtype)
            kind = VectorType(kind, not (each.constant or each.across), each.length) if each.vector else kind
            attributes.append(Attribute(each.name, kind, not each.vector))
        return PlayerType(tuple(attributes), self.actions)


def compile_kernel(
    function: Callable[..., Any],
    layout: Layout,
    primitives: Mapping[Any, Any],
    inputs: tuple[str, ...] = (),
    output: str | None = None,
) -> int:
    """The address of a kernel that calls ``function(me, *inputs)``, and stores its result in ``output``.

    ``primitives`` has the function that stands in for each of them.
    """
    linker = Linker(primitives, key=(layout, inputs, output))
    key = linker.key(function)
    if key not in _kernels:
        loop = _LaneLoop(linker, function, layout, inputs, output)
        outer = Linker({_for_each_lane: loop.as_intrinsic()}, key=key)
        with pointing_at_source(function), eager_vectorising():
            _kernels[key] = outer.callback(_kernel, types.int64(*[types.int64] * 6))
    return int(_kernels[key].address)


def _for_each_lane(*arguments: int) -> int:
    raise NotImplementedError("The linker replaces this with the loop for one function.")


def _kernel(slots: int, own_lane: int, shared_lane: int, count: int, parameters: int, step: int) -> int:
    return _for_each_lane(slots, own_lane, shared_lane, count, parameters, step)


@dataclass
class _LaneLoop:
    linker: Linker
    function: Callable[..., Any]
    layout: Layout
    inputs: tuple[str, ...]
    output: str | None

    def as_intrinsic(self) -> Any:
        def for_each_lane(typing_context: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
            return types.int64(*[types.int64] * 6), self._generate

        return intrinsic(for_each_lane)

    def _generate(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slots, own_lane, shared_lane, count, parameters, step = arguments
        player = self.layout.player_type()
        me = builder.bitcast(cgutils.alloca_once(builder, player.struct(context)), cgutils.voidptr_t)
        faults = cgutils.alloca_once_value(builder, cgutils.int32_t(0))

        def load_from(address: Any, kind: Any, index: int) -> Any:
            return builder.load(builder.gep(builder.inttoptr(address, kind.as_pointer()), [_WORD(index)]))

        def attribute(name: str) -> Any:
            return player.address(context, builder, me, name)

        # Known to fit 32 bits, so that comparisons with it stay narrow.
        actions = builder.zext(
            builder.and_(
                builder.trunc(load_from(slots, _WORD, 0), cgutils.int32_t), cgutils.int32_t(2**31 - 1)
            ),
            _WORD,
        )
        builder.store(step, attribute("step"))
        builder.store(builder.trunc(actions, cgutils.int32_t), attribute("actions"))
        for index, (name, whole) in enumerate(self.layout.parameters):
            value = load_from(parameters, ir.DoubleType(), index)
            builder.store(builder.fptosi(value, _WORD) if whole else value, attribute(name))
        storage = {
            column: [load_from(slots, _WORD, 1 + 3 * index + part) for part in range(3)]
            for index, column in enumerate(self.layout.columns)
        }

        # LLVM would read a constant behind a branch with a gather, so short ones are read before the loop.
        copies = {}
        for column, (address, _, _) in storage.items():
            if column.constant and column.length:
                kind = context.get_data_type(getattr(types, column.dtype))
                entries = [load_from(address, kind, index) for index in range(column.length)]
                copy = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, entries))
                copies[column] = builder.bitcast(copy, kind.as_pointer())

        is_scalar = self.layout.sparse and self.inputs
        hints = [["llvm.loop.vectorize.width", cgutils.int32_t(1)]] if is_scalar else []
        with independent_loop(builder, count, *hints) as position:
            places: dict[str, tuple[Any, Any]] = {}
            for column, (address, length, lanes) in storage.items():
                kind = getattr(types, column.dtype)
                length = _WORD(column.length) if column.length else length
                lane = builder.add(shared_lane if column.shared else own_lane, position)
                lane = _WORD(0) if column.constant else lane
                if column.across:
                    player_at = builder.sext(builder.load(places["_player"][0]), _WORD)
                    lane = builder.sub(lane, builder.mul(player_at, lanes))
                if column.only_if:
                    hidden = cgutils.is_null(builder, builder.load(places[column.only_if][0]))
                    length = builder.select(hidden, _WORD(0), length)
                by_entry = column.shared or (self.layout.actions is not None and not column.constant)
                offset = builder.mul(lane, length) if column.vector and not by_entry else lane
                base = builder.inttoptr(address, context.get_data_type(kind).as_pointer())
                place = copies.get(column) or builder.gep(base, [offset], inbounds=True)
                places[column.name] = place, kind
                if column.vector:
                    view = cgutils.create_struct_proxy(player.attributes[column.name].kind)(context, builder)
                    view.data, view.length, view.faults = place, length, faults
                    view.stride = lanes if by_entry else _WORD(1)
                    builder.store(view._getvalue(), attribute(column.name))
                else:
                    builder.store(context.unpack_value(builder, kind, place), attribute(column.name))
            self._call(context, builder, me, places, actions, faults)
            assigned = self.linker.assigned_attributes(self.function)
            for name, (place, kind) in places.items():
                if name in assigned:
                    context.pack_value(builder, kind, builder.load(attribute(name)), place)
        return builder.zext(builder.load(faults), _WORD)

    def _call(self, context: Any, builder: Any, me: Any, places: Any, actions: Any, faults: Any) -> None:
        def report(condition: Any, fault: int) -> None:
            bit = builder.select(condition, cgutils.int32_t(fault), cgutils.int32_t(0))
            builder.store(builder.or_(builder.load(faults), bit), faults)

        kinds = (self.layout.player_type(), *(places[name][1] for name in self.inputs))
        values = [me, *(builder.load(places[name][0]) for name in self.inputs)]
        dispatcher = self.linker.inline(self.function)
        dispatcher.compile(kinds)
        for helper in self.linker.compiled_helpers():
            refuse_truncation(helper)
        compiled = dispatcher.overloads[kinds]
        context.add_linking_libs([compiled.library])
        status, result = context.call_internal_no_propagate(
            builder, compiled.fndesc, compiled.signature, values
        )
        report(status.is_error, RAISED)
        if self.output is None:
            return
        place, kind = places[self.output]
        returned = compiled.signature.return_type
        if isinstance(kind, types.Integer):
            if not isinstance(returned, types.Integer | types.Boolean):
                raise numba.TypingError(f"Every path must return a whole-number action, not {returned}.")
            # An action out of range would make the game read outside its arrays.
            result, returned = context.cast(builder, result, returned, types.int64), types.int64
            outside = builder.icmp_unsigned(">=", result, actions)
            report(outside, BAD_ACTION)
            result = builder.select(outside, _WORD(0), result)
        builder.store(context.cast(builder, result, returned, kind), place)

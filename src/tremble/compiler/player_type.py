"""The Numba type of ``me``: a pointer to one player's fields, which LLVM keeps in registers."""

import operator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.ir import SetAttr, SetItem, StaticSetItem
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, models, overload, register_model

from tremble.compiler.loops import natural_width
from tremble.errors import TRUNCATED

#: Bits of a kernel's result.
BAD_ACTION, BAD_INDEX, RAISED, HIDDEN, OVERFLOW = 1, 2, 4, 8, 16


class VectorType(types.Type):
    """A strided run of numbers. An index outside it is reported, and touches nothing else."""

    def __init__(self, dtype: Any, writable: bool, length: int | None) -> None:
        self.dtype, self.writable, self.length = dtype, writable, length
        super().__init__(f"{'' if writable else 'read-only '}Vector({dtype}, {length})")

    @property
    def is_short(self) -> bool:
        """Whether to read all its entries and keep one, which is then quicker than a gather instruction."""
        return self.length is not None and self.length <= (16 if natural_width() == 16 else 5)


@register_model(VectorType)
class _VectorModel(models.StructModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        members = [
            ("data", types.CPointer(kind.dtype)),
            ("stride", types.int64),
            ("length", types.int64),
            ("faults", types.CPointer(types.int32)),
        ]
        super().__init__(manager, kind, members)


class Attribute(NamedTuple):
    name: str
    kind: Any
    writable: bool

    @property
    def seen(self) -> Any:
        """Its type in a rule's code. Numba would cut a number down to 32 bits before it could be checked."""
        return types.int64 if self.writable and self.kind == types.int32 else self.kind


class PlayerType(types.Type):
    """``actions`` is a constant of the type when it is not None, so that loops over actions unroll."""

    def __init__(self, attributes: tuple[Attribute, ...], actions: int | None) -> None:
        self.attributes = {attribute.name: attribute for attribute in attributes}
        self.actions = actions
        self._key = attributes, actions
        super().__init__("Player")

    @property
    def key(self) -> Any:
        return self._key

    def struct(self, context: Any) -> Any:
        return ir.LiteralStructType([context.get_value_type(a.kind) for a in self.attributes.values()])

    def address(self, context: Any, builder: Any, player: Any, name: str) -> Any:
        typed = builder.bitcast(player, self.struct(context).as_pointer())
        return cgutils.gep_inbounds(builder, typed, 0, list(self.attributes).index(name))


register_model(PlayerType)(models.OpaqueModel)


@infer_getattr
class _PlayerAttributes(AttributeTemplate):
    key = PlayerType

    def generic_resolve(self, player: PlayerType, name: str) -> Any:
        if name not in player.attributes:
            known = ", ".join(other for other in player.attributes if not other.startswith("_"))
            raise errors.TypingError(f"A player has no {name!r}. It has: {known}.")
        return player.attributes[name].seen


@lower_getattr_generic(PlayerType)
def _read(context: Any, builder: Any, kind: PlayerType, player: Any, name: str) -> Any:
    if name == "actions" and kind.actions is not None:
        return context.get_constant(kind.attributes[name].kind, kind.actions)
    attribute = kind.attributes[name]
    stored = builder.load(kind.address(context, builder, player, name))
    return context.cast(builder, stored, attribute.kind, attribute.seen)


@lower_setattr_generic(PlayerType)
def _write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    kind, given = signature.args
    if not kind.attributes[name].writable:
        raise errors.TypingError(f"me.{name} cannot be assigned to. Only state can, and vectors by entry.")
    faults = builder.load(kind.address(context, builder, arguments[0], "_faults"))
    value = _narrowed(context, builder, arguments[1], given, kind.attributes[name].kind, faults)
    builder.store(value, kind.address(context, builder, arguments[0], name))


def _narrowed(context: Any, builder: Any, value: Any, given: Any, wanted: Any, faults: Any) -> Any:
    """``value`` as a field's type. Numba would silently wrap a whole number that is too large for it."""
    stored = context.cast(builder, value, given, wanted)
    if wanted == types.int32 and given in (types.int64, types.uint64):
        lost = builder.icmp_unsigned("!=", builder.sext(stored, value.type), value)
        fault = builder.select(lost, cgutils.int32_t(OVERFLOW), cgutils.int32_t(0))
        builder.store(builder.or_(builder.load(faults), fault), faults)
    return stored


def _checked(builder: Any, view: Any, index: Any) -> Any:
    inside = builder.icmp_unsigned("<", index, view.length)
    why = builder.select(cgutils.is_null(builder, view.length), *map(cgutils.int32_t, (HIDDEN, BAD_INDEX)))
    fault = builder.select(inside, cgutils.int32_t(0), why)
    builder.store(builder.or_(builder.load(view.faults), fault), view.faults)
    return builder.select(inside, index, index.type(0))


def _entry(builder: Any, view: Any, index: Any) -> Any:
    return builder.gep(view.data, [builder.mul(index, view.stride)], inbounds=True)


@intrinsic
def _get(typing_context: Any, vector: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = cgutils.create_struct_proxy(vector)(context, builder, value=arguments[0])
        index = _checked(builder, view, arguments[1])
        if not vector.is_short:
            return builder.load(_entry(builder, view, index))
        value = builder.load(view.data)
        for k in map(index.type, range(1, vector.length)):
            entry = builder.load(_entry(builder, view, k))
            value = builder.select(builder.icmp_unsigned("==", index, k), entry, value)
        return value

    return vector.dtype(vector, types.int64), generate


@intrinsic
def _set(typing_context: Any, vector: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = cgutils.create_struct_proxy(vector)(context, builder, value=arguments[0])
        stored = _narrowed(context, builder, arguments[2], value, vector.dtype, view.faults)
        index = _checked(builder, view, arguments[1])
        # Only AVX-512 has quick masked stores.
        if vector.is_short and natural_width() == 16:
            for k in map(index.type, range(vector.length)):
                entry, chosen = _entry(builder, view, k), builder.icmp_unsigned("==", index, k)
                builder.store(builder.select(chosen, stored, builder.load(entry)), entry)
        else:
            builder.store(stored, _entry(builder, view, index))
        return context.get_dummy_value()

    return types.none(vector, types.int64, value), generate


_INLINE = {"forceinline": True, "_nrt": False}


@overload(operator.getitem, jit_options=_INLINE)
def _get_entry(vector: Any, index: Any) -> Any:
    def get(vector: Any, index: Any) -> Any:
        return _get(vector, index)

    return get if isinstance(vector, VectorType) and isinstance(index, types.Integer) else None


@overload(operator.setitem, jit_options=_INLINE)
def _set_entry(vector: Any, index: Any, value: Any) -> Any:
    def put(vector: Any, index: Any, value: Any) -> None:
        _set(vector, index, value)

    fits = isinstance(vector, VectorType) and vector.writable and isinstance(index, types.Integer)
    return put if fits and isinstance(value, types.Integer | types.Float | types.Boolean) else None


def refuse_truncation(compiled: Any) -> None:
    """Numba would silently drop the fraction of a float that a compiled function stores in an int field."""
    kinds = compiled.type_annotation.typemap
    for block in compiled.type_annotation.blocks.values():
        for store in block.find_insts((SetAttr, SetItem, StaticSetItem)):
            target = kinds[store.target.name]
            declared = target.attributes[store.attr].kind if isinstance(target, PlayerType) else target.dtype
            if isinstance(declared, types.Integer) and isinstance(kinds[store.value.name], types.Float):
                raise errors.TypingError(TRUNCATED, loc=store.loc)

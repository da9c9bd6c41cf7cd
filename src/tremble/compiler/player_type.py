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

from tremble.errors import TRUNCATED

#: Bits of a kernel's result.
BAD_ACTION, BAD_INDEX, RAISED, HIDDEN = 1, 2, 4, 8


class VectorType(types.Type):
    """A strided run of numbers. An index outside it is reported, and touches nothing else."""

    def __init__(self, dtype: Any, writable: bool, length: int | None) -> None:
        self.dtype, self.writable, self.length = dtype, writable, length
        super().__init__(f"{'' if writable else 'read-only '}Vector({dtype}, {length})")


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
        return player.attributes[name].kind


@lower_getattr_generic(PlayerType)
def _read(context: Any, builder: Any, kind: PlayerType, player: Any, name: str) -> Any:
    if name == "actions" and kind.actions is not None:
        return context.get_constant(kind.attributes[name].kind, kind.actions)
    return builder.load(kind.address(context, builder, player, name))


@lower_setattr_generic(PlayerType)
def _write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    kind, given = signature.args
    if not kind.attributes[name].writable:
        raise errors.TypingError(f"me.{name} cannot be assigned to. Only state can, and vectors by entry.")
    value = context.cast(builder, arguments[1], given, kind.attributes[name].kind)
    builder.store(value, kind.address(context, builder, arguments[0], name))


def _checked(builder: Any, view: Any, index: Any) -> Any:
    inside = builder.icmp_unsigned("<", index, view.length)
    why = builder.select(cgutils.is_null(builder, view.length), *map(cgutils.int32_t, (HIDDEN, BAD_INDEX)))
    fault = builder.select(inside, cgutils.int32_t(0), why)
    builder.store(builder.or_(builder.load(view.faults), fault), view.faults)
    return builder.select(inside, index, index.type(0))


@intrinsic
def _entry(typing_context: Any, vector: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = cgutils.create_struct_proxy(vector)(context, builder, value=arguments[0])
        safe = _checked(builder, view, arguments[1])
        return builder.gep(view.data, [builder.mul(safe, view.stride)], inbounds=True)

    return types.CPointer(vector.dtype)(vector, types.int64), generate


@intrinsic
def _chosen(typing_context: Any, vector: Any, index: Any) -> Any:
    """An entry of a short vector. Reading them all and keeping one is quicker than a gather instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = cgutils.create_struct_proxy(vector)(context, builder, value=arguments[0])
        index = _checked(builder, view, arguments[1])
        value = builder.load(view.data)
        for k in map(index.type, range(1, vector.length)):
            entry = builder.load(builder.gep(view.data, [builder.mul(k, view.stride)], inbounds=True))
            value = builder.select(builder.icmp_unsigned("==", index, k), entry, value)
        return value

    return vector.dtype(vector, types.int64), generate


_INLINE = {"forceinline": True, "_nrt": False}


@overload(operator.getitem, jit_options=_INLINE)
def _get_entry(vector: Any, index: Any) -> Any:
    if isinstance(vector, VectorType) and isinstance(index, types.Integer):

        def get(vector: Any, index: Any) -> Any:
            return _entry(vector, index)[0]

        def choose(vector: Any, index: Any) -> Any:
            return _chosen(vector, index)

        return get if vector.length is None else choose
    return None


@overload(operator.setitem, jit_options=_INLINE)
def _set_entry(vector: Any, index: Any, value: Any) -> Any:
    if isinstance(vector, VectorType) and vector.writable and isinstance(index, types.Integer):

        def put(vector: Any, index: Any, value: Any) -> None:
            _entry(vector, index)[0] = value

        return put
    return None


def refuse_truncation(compiled: Any) -> None:
    """Numba would silently drop the fraction of a float that a compiled function stores in an int field."""
    kinds = compiled.type_annotation.typemap
    for block in compiled.type_annotation.blocks.values():
        for store in block.find_insts((SetAttr, SetItem, StaticSetItem)):
            target = kinds[store.target.name]
            declared = target.attributes[store.attr].kind if isinstance(target, PlayerType) else target.dtype
            if isinstance(declared, types.Integer) and isinstance(kinds[store.value.name], types.Float):
                raise errors.TypingError(TRUNCATED, loc=store.loc)

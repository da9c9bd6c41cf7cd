"""Loops whose passes are declared independent, as ``omp simd`` does, so that LLVM vectorises them."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

#: Passes per vector instruction.
LANES = 16
FORCED_WIDTH, WISHED_WIDTH = "llvm.loop.vectorize.width", "tremble.wished.width"


@functools.cache
def natural_width() -> int:
    """How many 32-bit numbers fill a vector register of the processor that is compiled for."""
    # A processor's name implies features that are listed nowhere, so LLVM is asked by example.
    example = "define void @f(ptr %p) { store <16 x i32> zeroinitializer, ptr %p\n ret void }"
    assembly = cpu_target.target_context.codegen()._tm.emit_assembly(binding.parse_assembly(example))
    return 16 if "zmm" in assembly else 8 if "ymm" in assembly else 4


class _DistinctNode(ir.values.MDValue):
    """Metadata with an identity of its own, which LLVM asks of loops and llvmlite cannot write."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __init__(self, module: Any) -> None:
        super().__init__(module, [], name=str(len(module.metadata)))

    def descr(self, buffer: list[str]) -> None:
        buffer.append("distinct ")
        super().descr(buffer)


@contextmanager
def independent_loop(
    builder: Any, count: Any, hints: Mapping[str, int], short: bool = False
) -> Iterator[Any]:
    """Emit a loop in which no pass touches memory that another writes. Yields the index.

    Only a ``short`` one may be unrolled.
    """
    module = builder.module
    # LLVM avoids 512-bit registers by default. llvmlite's own `add` takes no attribute with a value.
    set.add(builder.function.attributes, '"prefer-vector-width"="512"')
    with cgutils.for_range(builder, count) as loop:
        body, later = builder.block, len(builder.function.blocks)
        yield loop.index
        blocks, latch = [body, *builder.function.blocks[later:]], builder.block
    group = _DistinctNode(module)
    for block in blocks:
        for instruction in block.instructions:
            if isinstance(instruction, ir.LoadInstr | ir.StoreInstr | ir.CallInstr):
                instruction.set_metadata("llvm.access.group", group)
    notes = [[name, cgutils.int32_t(n)] for name, n in {**hints, "llvm.loop.interleave.count": 1}.items()]
    notes.append(["llvm.loop.parallel_accesses", group])
    if not short:
        notes.append(["llvm.loop.unroll.disable"])
    identity = _DistinctNode(module)
    identity.operands = (identity, *map(module.add_metadata, notes))
    latch.terminator.set_metadata("llvm.loop", identity)


#: LLVM's options, each with its value for rule kernels and its default.
_TUNING = {"unroll-threshold-aggressive": (3000, 300), "unswitch-threshold": (1000, 50)}


@contextmanager
def eager_vectorising() -> Iterator[None]:
    """Within this block, LLVM unrolls and unswitches more, which leaves more loops fit to vectorise.

    The options belong to the process, so no other thread may compile until they are restored.
    """
    with global_compiler_lock:
        try:
            for option, (eager, _) in _TUNING.items():
                binding.set_option("tremble", f"-{option}={eager}")
            yield
        finally:
            for option, (_, default) in _TUNING.items():
                binding.set_option("tremble", f"-{option}={default}")


def _loop(typing_context: Any, body: Any, shared: Any, hints: Mapping[str, int], short: bool = False) -> Any:
    inner = body.get_call_type(typing_context, (types.uint64, *shared), {})
    compiled = body.dispatcher.overloads[inner.args]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.add_linking_libs([compiled.library])
        given = cgutils.unpack_tuple(builder, arguments[2])
        values = [context.cast(builder, *each) for each in zip(given, shared, inner.args[1:], strict=True)]
        with independent_loop(builder, arguments[0], hints, short) as index:
            context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, [index, *values])
        return context.get_dummy_value()

    return types.none(types.int64, body, shared), generate


@intrinsic
def for_each(typing_context: Any, count: Any, body: Any, shared: Any) -> Any:
    """Call ``body(index, *shared)`` for each unsigned index below ``count``, `LANES` at a time."""
    return _loop(typing_context, body, shared, {FORCED_WIDTH: LANES})


@intrinsic
def for_any(typing_context: Any, count: Any, body: Any, shared: Any) -> Any:
    """The same for a body that may not vectorise, of which LLVM would otherwise print a complaint."""
    return _loop(typing_context, body, shared, {})


@intrinsic
def for_few(typing_context: Any, count: Any, body: Any, shared: Any) -> Any:
    """Takes the place of both where the counts are small, and compiled in."""
    return _loop(typing_context, body, shared, {}, short=True)

"""Loops whose passes are declared independent, as ``omp simd`` does, so that LLVM vectorises them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

#: Passes per vector instruction.
LANES = 16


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
def independent_loop(builder: Any, count: Any, *hints: list[Any]) -> Iterator[Any]:
    """Emit a loop in which no pass touches memory that another writes. Yields the index."""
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
    hints += (
        ["llvm.loop.parallel_accesses", group],
        ["llvm.loop.interleave.count", cgutils.int32_t(1)],
        ["llvm.loop.unroll.disable"],
    )
    identity = _DistinctNode(module)
    identity.operands = (identity, *map(module.add_metadata, hints))
    latch.terminator.set_metadata("llvm.loop", identity)


def _tuning() -> dict[str, tuple[object, object]]:
    """LLVM's options, each with its value for rule kernels and the one that restores LLVM's behaviour."""
    tuning: dict[str, tuple[object, object]] = {
        "unroll-threshold-aggressive": (3000, 300),
        "unswitch-threshold": (1000, 50),
    }
    # Once given, this one overrides the processor's own choice for good. On x86 that is false. On ARM, true.
    if binding.get_process_triple().startswith("x86"):
        tuning["vectorizer-maximize-bandwidth"] = ("true", "false")
    return tuning


@contextmanager
def eager_vectorising() -> Iterator[None]:
    """Within this block, LLVM fills registers with the narrowest type, and unrolls and unswitches more.

    A width given on the loop itself would do the first, but LLVM prints a remark whenever it cannot comply.
    The options belong to the process, so no other thread may compile until they are restored.
    """
    with global_compiler_lock:
        try:
            for option, (eager, _) in _tuning().items():
                binding.set_option("tremble", f"-{option}={eager}")
            yield
        finally:
            for option, (_, default) in _tuning().items():
                binding.set_option("tremble", f"-{option}={default}")


def _loop(typing_context: Any, body: Any, shared: Any, *hints: list[Any]) -> Any:
    inner = body.get_call_type(typing_context, (types.uint64, *shared), {})
    compiled = body.dispatcher.overloads[inner.args]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.add_linking_libs([compiled.library])
        given = cgutils.unpack_tuple(builder, arguments[2])
        values = [context.cast(builder, *each) for each in zip(given, shared, inner.args[1:], strict=True)]
        with independent_loop(builder, arguments[0], *hints) as index:
            context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, [index, *values])
        return context.get_dummy_value()

    return types.none(types.int64, body, shared), generate


@intrinsic
def for_each(typing_context: Any, count: Any, body: Any, shared: Any) -> Any:
    """Call ``body(index, *shared)`` for each unsigned index below ``count``, `LANES` at a time."""
    return _loop(typing_context, body, shared, ["llvm.loop.vectorize.width", cgutils.int32_t(LANES)])


@intrinsic
def for_any(typing_context: Any, count: Any, body: Any, shared: Any) -> Any:
    """The same for a body that may not vectorise, of which LLVM would otherwise print a complaint."""
    return _loop(typing_context, body, shared)

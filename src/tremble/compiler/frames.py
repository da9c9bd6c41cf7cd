"""Small arrays that compiled code copies to its stack for the length of a call.

LLVM then knows where each entry is, and that nothing else can change it, and keeps it in a register.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

WORD = ir.IntType(64)


class Local(NamedTuple):
    """An address in one of a frame's copies. Compiled code has the frame as a table of pointers to those."""

    copy: int
    offset: int = 0

    def pointer(self, builder: Any, frame: Any, kind: Any) -> Any:
        table = builder.bitcast(frame, cgutils.voidptr_t.as_pointer())
        start = builder.load(builder.gep(table, [WORD(self.copy)]))
        return builder.bitcast(builder.gep(start, [WORD(self.offset)], inbounds=True), kind.as_pointer())


class Frame:
    def __init__(self, arrays: Iterable[NDArray[Any]]) -> None:
        self._spans: list[range] = []
        # The largest come first, since the others may be views of them.
        for span in sorted((range(*byte_bounds(a)) for a in arrays if a.size), key=len, reverse=True):
            if self.placed(span.start) == span.start:
                self._spans.append(span)
        self.sizes = tuple(map(len, self._spans))
        self.addresses = np.array([span.start for span in self._spans])

    def placed(self, address: int) -> Local | int:
        """Where this address is during a call."""
        for index, span in enumerate(self._spans):
            if address in span:
                return Local(index, address - span.start)
        return address


def copiers(sizes: tuple[int, ...]) -> tuple[Any, Any]:
    """The intrinsics ``frame = enter(addresses)`` and ``leave(addresses, frame)``, for a `Frame`."""

    def copy(context: Any, builder: Any, array: Any, addresses: Any, frame: Any, back: bool) -> Any:
        table = context.make_array(array)(context, builder, addresses).data
        for index, size in enumerate(sizes):
            home = builder.inttoptr(builder.load(builder.gep(table, [WORD(index)])), cgutils.voidptr_t)
            local = Local(index).pointer(builder, frame, cgutils.int8_t)
            cgutils.raw_memcpy(builder, *((home, local) if back else (local, home)), WORD(size), 1)
        return frame

    def enter(typing_context: Any, array: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            # Each is apart, so that one which is read at a varying index keeps no other in memory.
            copies = [cgutils.alloca_once(builder, ir.ArrayType(WORD, (size + 7) // 8)) for size in sizes]
            table = cgutils.pack_array(builder, [builder.bitcast(c, cgutils.voidptr_t) for c in copies])
            frame = builder.bitcast(cgutils.alloca_once_value(builder, table), cgutils.voidptr_t)
            return copy(context, builder, array, arguments[0], frame, back=False)

        return types.voidptr(array), generate

    def leave(typing_context: Any, array: Any, frame: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return copy(context, builder, array, arguments[0], arguments[1], back=True)

        return types.voidptr(array, types.voidptr), generate

    return intrinsic(enter), intrinsic(leave)

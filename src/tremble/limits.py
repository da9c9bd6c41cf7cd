"""Refusing work that cannot fit, and writing huge sizes readably."""

import contextlib
import functools
import math
import os
from collections.abc import Sequence
from pathlib import Path

import psutil

from tremble.errors import TooLargeError

MOST_PLAYERS = 10_000_000
MOST_ACTIONS = 1_000_000
#: For a population game, whose players need not be listed. Float64 counts them exactly.
MOST_COUNTED_PLAYERS, MOST_POPULATION_ACTIONS = 10**15, 1000
#: NumPy allows 64 axes and NetCDF 32. One goes to payoffs or runs, and sweeps need a few more.
MOST_TABLE_PLAYERS = 28
#: Payoffs in one table: 2 GiB of float64.
MOST_TABLE_ENTRIES = 2**28
#: Float64 ends near 1e308. These leave room to sum over players and steps, and to multiply two payoffs.
LARGEST_PAYOFF = 1e150
LARGEST_WELFARE = 1e152

#: The way out of a refusal.
SIMULATE_INSTEAD = "Simulate it instead: give simulate the same game, rule and settings."

_ROOT = Path("/")
#: By controller, for versions 2 and 1: the folder, the file with the limit, and the statistic of use.
#: That statistic leaves out cached files, which the kernel drops when memory is short.
_CONTROL_GROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "anon"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
}


def count_text(log10_count: float) -> str:
    """A count given by its logarithm: in full when short, else as a power of ten."""
    if log10_count < 12:
        return f"{round(10**log10_count):,}"
    exponent = math.floor(log10_count + 1e-9)
    mantissa = f"{10 ** (log10_count - exponent):.2g}"
    return f"10^{exponent}" if mantissa == "1" else f"{mantissa} x 10^{exponent}"


def require_table_size(actions: Sequence[int], subject: str = "The game has") -> None:
    """Refuse a table with these action counts if it has too many payoffs, or memory cannot hold them."""
    players = len(actions)
    if players > MOST_TABLE_PLAYERS or math.prod(actions) * players > MOST_TABLE_ENTRIES:
        profiles = count_text(sum(math.log10(max(count, 1)) for count in actions))
        raise TooLargeError(
            f"{subject} {players:,} players and {profiles} profiles, too many to list. A table holds at most "
            f"{MOST_TABLE_PLAYERS} players and {MOST_TABLE_ENTRIES:,} payoffs. Other kinds of game can be "
            "simulated, and single profiles checked, without listing."
        )
    # The payoffs, their read-only copy, and a mask of the finite ones.
    require_memory(17.0 * math.prod(actions) * players, "This table", "Use fewer players or actions.")


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Refuse ``what`` if its ``needed`` bytes would take over 80% of the memory now available."""
    # Asking the system would outlast the small jobs that some callers do at every step.
    if needed < 2**20:
        return
    available = available_memory()
    if needed > 0.8 * available:
        raise TooLargeError(
            f"{what} needs {_gibibytes(needed)} of memory, and may take at most 80% of the "
            f"{_gibibytes(available)} available. {remedy}"
        )


def _gibibytes(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if 2**30 <= size < 2**60 else f"{size / 2**30:.2g} GiB"


def available_memory() -> int:
    """The bytes that this process can still take, within ``ulimit -v`` and any container's limit."""
    room = [psutil.virtual_memory().available]
    if psutil.LINUX:
        process = psutil.Process()
        if (most := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room.append(most - process.memory_info().vms)
        for limit, statistic in _control_groups(_ROOT):
            # A group with no limit says "max".
            with contextlib.suppress(OSError, ValueError):
                words = limit.with_name("memory.stat").read_text().split()
                room.append(int(limit.read_text()) - int(words[words.index(statistic) + 1]))
    return max(min(room), 0)


@functools.cache
def _control_groups(root: Path) -> list[tuple[Path, str]]:
    """The limit's file, and the statistic of use, for this process's control group and each above it."""
    found = []
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller in _CONTROL_GROUPS:
                folder, name, statistic = _CONTROL_GROUPS[controller]
                own = Path(path.lstrip("/"))
                found += [(root / folder / group / name, statistic) for group in (own, *own.parents)]
    return [(limit, statistic) for limit, statistic in found if os.path.exists(limit)]

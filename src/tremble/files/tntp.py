"""Road networks and trips in the TNTP format."""

import math
import re
import reprlib
from typing import Any

import numpy as np

from tremble.disk import FilePath, read_text, reading
from tremble.errors import TrembleError
from tremble.games.routing import Network, Routing

_MOST_NODES = 10**7
Line = tuple[int, str]


def load_routing(network: FilePath, trips: FilePath, **options: Any) -> Routing:
    """The game of a ``_net`` and a ``_trips`` file. ``options`` go to `Routing`."""
    return Routing(read_network(network), read_trips(trips), **options)


def _split(path: FilePath) -> tuple[dict[str, Line], list[Line]]:
    """The metadata, and the lines that are neither that nor comments."""
    metadata, lines = {}, []
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if tag := re.match(r"<([^>]*)>(.*)", line):
            metadata[" ".join(tag[1].upper().split())] = number, tag[2].strip()
        elif line := line.partition("~")[0].strip():
            lines.append((number, line))
    if "END OF METADATA" not in metadata:
        raise TrembleError("This is not a TNTP network or trips file: it has no <END OF METADATA> line.")
    return metadata, lines


def _number(line: int, text: str, what: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e100:
        raise TrembleError(
            f"line {line}: {what} must be a number from 0 up, with a decimal point, not {reprlib.repr(text)}."
        )
    return value


def _node(line: int, text: str) -> int:
    value = _number(line, text, "a node")
    if value % 1 or not 1 <= value <= _MOST_NODES:
        raise TrembleError(
            f"line {line}: a node must be a whole number from 1 to {_MOST_NODES:,}, not {reprlib.repr(text)}."
        )
    return int(value)


def read_network(path: FilePath) -> Network:
    """Links with their capacity, free-flow time, B and power. Lengths and tolls are not used."""
    with reading(path):
        metadata, lines = _split(path)
        links = []
        for number, line in lines:
            fields = line.replace(";", " ").split()
            if len(fields) < 7 or (len(fields) == 7 and not line.endswith(";")):
                raise TrembleError(
                    f"line {number}: a link needs from, to, capacity, length, free-flow time, B and power, "
                    "then ';'."
                )
            values = [
                _number(number, fields[k], what)
                for k, what in ((2, "the capacity"), (4, "the free-flow time"), (5, "B"), (6, "the power"))
            ]
            if not 1e-9 <= values[0] <= 1e12 or values[3] > 20:
                raise TrembleError(
                    f"line {number}: a link needs a capacity from 1e-9 to 1e12, and a power of at most 20."
                )
            links.append([_node(number, fields[0]), _node(number, fields[1]), *values])
        stated = _number(*metadata.get("NUMBER OF LINKS", (0, str(len(links) or 1))), "the number of links")
        if stated != len(links) or not links:
            raise TrembleError(f"It should have {stated:,.0f} links, but has {len(links):,}.")
        tail, head, capacity, free_time, b, power = np.array(links).T
        through = _node(*metadata.get("FIRST THRU NODE", (0, "1")))
        return Network(tail.astype(np.int64), head.astype(np.int64), capacity, free_time, b, power, through)


def read_trips(path: FilePath) -> dict[tuple[int, int], float]:
    with reading(path):
        metadata, lines = _split(path)
        trips: dict[tuple[int, int], float] = {}
        origin = None
        for number, line in lines:
            if start := re.match(r"origin\s*([^\s;]*)", line, re.IGNORECASE):
                origin, line = _node(number, start[1]), line[start.end() :]
            for entry in filter(None, map(str.strip, line.split(";"))):
                destination, colon, count = entry.partition(":")
                if origin is None or not colon:
                    raise TrembleError(
                        f"line {number}: expected 'Origin N' or 'destination : trips;', not "
                        f"{reprlib.repr(entry)}."
                    )
                if (pair := (origin, _node(number, destination))) in trips:
                    raise TrembleError(
                        f"line {number}: the trips from {pair[0]} to {pair[1]} are given twice."
                    )
                trips[pair] = _number(number, count.strip(), "a number of trips")
        total = sum(trips.values())
        stated = _number(*metadata["TOTAL OD FLOW"], "the total") if "TOTAL OD FLOW" in metadata else total
        if not math.isclose(stated, total, rel_tol=1e-4):
            raise TrembleError(
                f"Its trips add up to {total:,g}, but <TOTAL OD FLOW> is {stated:,g}. Is part of it missing?"
            )
        return trips

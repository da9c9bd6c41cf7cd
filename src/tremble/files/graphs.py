"""Games on a graph that an edge list or a GraphML file gives."""

import ast
import math
import re
import reprlib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from tremble.disk import FilePath, read_text, reading
from tremble.errors import TrembleError, whole_number
from tremble.games import Graphical
from tremble.limits import MOST_PLAYERS

GRAPH_SUFFIXES = (".edges", ".edgelist", ".graphml")
_COORDINATION = [[1, 0], [0, 1]]
#: A quoted name, a tuple or attributes as NetworkX writes them, a comment, or a word.
_WORD = re.compile(r'"[^"]*"|\([^()]*\)|\{.*|[#%].*|[^\s,;#]+')
_WHOLE = re.compile(r"[-+]?\d{1,30}(\.\d{0,30})?([eE]\+?\d{1,2})?", re.ASCII)
_HEADING = re.compile(
    r"(source|src|from|start|tail)\w* (target|dst|dest|to|end|head)\w*|(node|vertex|id)_?[1a] \3_?[2b]", re.I
)


class _Edge(NamedTuple):
    source: str
    target: str
    weight: float | None
    #: Where it is in the file, to begin a message.
    place: str = ""


def graph_game(path: FilePath, **keys: Any) -> Graphical:
    """The game in which neighbours play ``matrix``. ``keys`` are those of `Graphical`."""
    with reading(path):
        weighted, titles = "weights" not in keys, dict[str, str]()
        if Path(path).suffix.lower() == ".graphml":
            titles, edges, directed = _read_graphml(read_text(path), weighted)
            if keys.setdefault("directed", directed) and not directed:
                raise TrembleError("Its edges have no direction, so leave directed out.")
        else:
            edges = _read_edge_list(read_text(path), weighted)
        nodes = {*titles, *(node for edge in edges for node in edge[:2])}
        if not nodes:
            raise TrembleError(
                "It has no edges. Write one on each line, as two nodes and an optional weight."
            )
        index, names = _numbered(nodes, keys.pop("players", None))
        for node, title in titles.items():
            names[index[node]] = title or names[index[node]]
        pairs, remarks = _distinct(edges, index, keys.get("directed"))
        if any(weight is not None for weight in pairs.values()):
            keys["weights"] = [1.0 if weight is None else weight for weight in pairs.values()]
            remarks.append(
                f"Its weights, {min(keys['weights']):g} to {max(keys['weights']):g}, scale the payoffs."
            )
        if names != [str(player) for player in range(len(names))]:
            remarks.append(f"Players count from 0 in the nodes' sorted order, so player 0 is {names[0]!r}.")
        if "matrix" not in keys:
            remarks.append(
                f"With no matrix given, neighbours play {_COORDINATION}: each is paid for choosing alike."
            )
        defaults: dict[str, Any] = {"matrix": _COORDINATION, "name": Path(path).stem, "player_names": names}
        game = Graphical(list(pairs), players=len(names), **defaults | keys)
    kind = "a directed graph, whose edges pay their first node," if game.directed else "an undirected graph"
    size = f"Nodes: {game.players:,}. Edges: {len(pairs):,}."
    game.notes = (" ".join([f"Read {kind} from {Path(path).name}.", size, *remarks]),)
    return game


def _fields(line: str) -> list[str]:
    """A line's cells, if tabs, semicolons or commas part them, and otherwise its words."""
    words = [word for word in _WORD.findall(line) if word[0] not in "#%"]
    content = re.split(r"#|\s%", line)[0].strip().rstrip(",; ")
    delimiter = next((mark for mark in "\t;," if mark in content), None)
    if words and delimiter and not re.search(r'["{(]', content):
        cells = [cell.strip() for cell in content.split(delimiter)]
        # Spaces part the nodes after all in "0 1\t2.5", and in "a b 2,5" with its decimal comma.
        spaced = any(re.fullmatch(r"[\d.]+\s[\d.\s]+", cell) for cell in cells)
        if not spaced and not re.fullmatch(r"[^\s,]+ +[^\s,]+ +[-+]?\d+,\d+", content):
            return cells
    return [word.strip('"') for word in words]


def _rows(text: str, weighted: bool) -> dict[str, list[str]]:
    """The fields of each line that is no comment or heading, by its place."""
    lines = enumerate(map(_fields, text.split("\n")), 1)
    rows = {f"line {number}: ": fields for number, fields in lines if fields}
    place, first = next(iter(rows.items()), ("", []))
    if _HEADING.fullmatch(" ".join(first[:2])):
        if weighted and first[2:] and first[2].lower() not in ("weight", "w", "value"):
            raise TrembleError(
                f"{place}the third column is {reprlib.repr(first[2])}. Head it 'weight', or set weights=1 to "
                "ignore it."
            )
        del rows[place]
    elif len({field.lower() for field in first} & {"source", "target", "from", "to", "weight"}) > 1:
        raise TrembleError(f"{place}the columns must be source, target and any weight, in that order.")
    return rows


def _read_edge_list(text: str, weighted: bool) -> list[_Edge]:
    edges, width = [], None
    for place, fields in _rows(text, weighted).items():
        width = width or len(fields)
        if len(fields) < 2 or not all(fields[:2]) or len(fields) != width or (len(fields) > 3 and weighted):
            raise TrembleError(
                f"{place}every line needs two nodes, then all or none a weight, but this has "
                f"{reprlib.repr(fields)}. Put names with spaces in double quotes, and # before a comment. "
                "Set weights=1 to ignore all columns after the nodes."
            )
        weight = _weight(place, _attributes(place, fields[2])) if weighted and fields[2:] else None
        edges.append(_Edge(fields[0], fields[1], weight, place))
    words = [edge for edge in edges if _whole(edge.source) is None and _whole(edge.target) is None]
    if len(edges) > 1 and len(words) == 1 and words[0] in (edges[0], edges[-1]):
        others = [node for edge in edges if edge is not words[0] for node in edge[:2]]
        if None not in map(_whole, others):
            raise TrembleError(
                f"{words[0].place}only this line has no numbered nodes. Put # before a heading."
            )
    return edges


def _attributes(place: str, field: str) -> Mapping[Any, Any]:
    if not field.startswith("{"):
        return {"weight": field}
    try:
        # NumPy's numbers print as calls.
        return dict(ast.literal_eval(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", field)))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise TrembleError(
            f"{place}cannot read the attributes {reprlib.repr(field)}. Set weights=1 to ignore them."
        ) from None


def _weight(place: str, attributes: Mapping[Any, Any]) -> float | None:
    given = attributes.get("weight", attributes.get("Weight"))
    try:
        if given is None or math.isfinite(float(given)):
            return None if given is None else float(given)
    except (ValueError, TypeError, OverflowError):
        pass
    raise TrembleError(
        f"{place}a weight must be a number, not {reprlib.repr(given)}. Put names with spaces in double "
        "quotes, and # before a comment. Set weights=1 to ignore weights."
    )


def _read_graphml(text: str, weighted: bool) -> tuple[dict[str, str], list[_Edge], bool]:
    """Each node's own name if it has one, the edges, and whether they are directed."""
    import networkx as nx

    try:
        graph = nx.parse_graphml(text.lstrip())
    except (
        SyntaxError,
        nx.NetworkXError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise TrembleError(f"This is not GraphML that NetworkX can read ({error}).") from None
    defaults = graph.graph.get("edge_default", {})
    edges = [
        _Edge(source, target, _weight("", defaults | data) if weighted else None)
        for source, target, data in graph.edges(data=True)
    ]
    titles = {node: str(data.get("name", data.get("label", ""))) for node, data in graph.nodes(data=True)}
    return titles, edges, graph.is_directed()


def _whole(node: str) -> int | None:
    """The number of a node, also as ``1.0`` or ``1.000e+00``."""
    if _WHOLE.fullmatch(node) and (value := Decimal(node)) == int(value):
        return int(value)
    return None


def _numbered(nodes: set[str], players: int | None) -> tuple[dict[str, int], list[str]]:
    """Each node's player, and each player's name."""
    numbers = {node: number for node in nodes if (number := _whole(node)) is not None}
    keys: Mapping[str, Any] = numbers if len(numbers) == len(nodes) else {node: node for node in nodes}
    order = sorted(set(keys.values()))
    if players is not None and players != len(order):
        if keys is not numbers or order[0] < 0:
            raise TrembleError(
                f"It has {len(order):,} nodes. players can add more only to nodes numbered from 0."
            )
        order = list(range(whole_number("players", players, order[-1] + 1, MOST_PLAYERS)))
    position = {key: player for player, key in enumerate(order)}
    return {node: position[key] for node, key in keys.items()}, [str(key) for key in order]


def _distinct(
    edges: list[_Edge], index: Mapping[str, int], directed: bool | None
) -> tuple[dict[tuple[int, int], float | None], list[str]]:
    """Each edge once, with its weight, and remarks on those left out."""
    pairs: dict[tuple[int, int], float | None] = {}
    listed, loops = set(), 0
    for source, target, weight, place in edges:
        pair = index[source], index[target]
        if pair[0] == pair[1]:
            loops += 1
            continue
        if pair in listed:
            raise TrembleError(
                f"{place}the edge from {source} to {target} is listed twice. List it once, with a weight if "
                "it counts double."
            )
        listed.add(pair)
        if directed or pair[::-1] not in pairs:
            pairs[pair] = weight
        elif pairs[pair[::-1]] != weight:
            raise TrembleError(
                f"{place}{source} and {target} are joined both ways with different weights. Set "
                "directed=true, so that an edge pays only its first node."
            )
    both_ways = len(listed) - len(pairs)
    # If every edge is listed both ways, the two readings give the same game.
    if directed is None and 0 < both_ways < len(pairs):
        raise TrembleError(
            "Only some edges are listed both ways. Set directed=true if an edge pays only its first node, or "
            "directed=false if it pays both, once."
        )
    counts = {"Edges listed both ways, and counted once": both_ways, "Loops left out": loops}
    return pairs, [f"{what}: {count:,}." for what, count in counts.items() if count]

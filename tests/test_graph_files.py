import networkx as nx
import numpy as np
import pytest
from support import DATA

import tremble as tr

PATH = DATA / "games/path.edges"


@pytest.fixture
def load(tmp_path):
    def from_text(text, name="a.edges", **keys):
        (tmp_path / name).write_text(text)
        return tr.load_game(tmp_path / name, **keys)

    return from_text


def degrees(game):
    """Under the default matrix, each is paid its edges' weights when all choose alike."""
    return {game.player_name(k): paid for k, paid in enumerate(game.payoff([0] * game.players))}


def test_node_k_is_player_k(cli):
    game = tr.load_game(PATH)
    assert game.payoff([0, 0, 0]).tolist() == [1, 2, 1] and "[[1, 0], [0, 1]]" in game.notes[0]
    settings = ["--game-set", "matrix=[[4, 0], [3, 2]]", "--game-set", "players=4"]
    facts = cli("inspect", PATH, *settings, "--profile", "0", "--json")
    assert facts["profile"]["payoffs"] == [4, 8, 4, 0] and "no matrix" not in facts["notes"][0]
    assert tr.load_game(PATH, matrix=np.eye(3), directed=True).payoff([2, 2, 2]).tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "10 2\n9 10",
        "% sym unweighted\n10,2\n\n9, 10  # the last",
        "Source;Target\n10;2\n9;10;",
        "FromNodeId\tToNodeId\tWeight\n10\t2\t1\n9\t10\t1.0",
        "1.000000000000000000e+01 2.0\n09 10",
        "10\t2 1\n9 10\t1",
        '"10" "2"\n"9" "10"',
        "10 2\n2 10\n9 10\n10 9\n9 9",
    ],
)
def test_forms_of_an_edge_list(load, text):
    assert list(degrees(load(text)).items()) == [("2", 1), ("9", 1), ("10", 2)]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.edgelist", nx.write_edgelist),
        ("a.edges", nx.write_weighted_edgelist),
        ("a.GraphML", nx.write_graphml),
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_what_networkx_writes(tmp_path, name, write, seed):
    graph = [
        nx.karate_club_graph(),
        nx.grid_2d_graph(3, 4),
        nx.florentine_families_graph(),
        nx.gnm_random_graph(12, 60, seed=1, directed=True),
    ][seed]
    random = np.random.default_rng(seed)
    nx.set_edge_attributes(graph, {edge: random.uniform(-1, 2, 1)[0] for edge in graph.edges}, "weight")
    write(graph, tmp_path / name)
    keys = {"directed": True} if graph.is_directed() and name != "a.GraphML" else {}
    expected = (graph.out_degree if graph.is_directed() else graph.degree)(weight="weight")
    found = degrees(tr.load_game(tmp_path / name, **keys))
    assert found == pytest.approx({str(node): degree for node, degree in expected})


@pytest.mark.parametrize("text", ["Bus 1,New York,2", "Bus 1\tNew York\t2", '"Bus 1" "New York" 2'])
def test_names_with_spaces(load, text):
    assert degrees(load(text)) == {"Bus 1": 2, "New York": 2}


def test_graphml_keeps_lone_nodes_names_and_default_weights(load):
    text = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
    <key id="n" for="node" attr.name="name" attr.type="string"/>
    <key id="w" for="edge" attr.name="weight" attr.type="double"><default>3</default></key>
    <graph edgedefault="undirected">
    <node id="n2"/><node id="n1"><data key="n">Bø</data></node><node id="n0"/><edge source="n1" target="n0"/>
    </graph></graphml>"""
    assert list(degrees(load(text, "a.graphml")).items()) == [("n0", 3), ("Bø", 3), ("n2", 0)]
    with pytest.raises(tr.TrembleError, match="no direction"):
        load(text, "a.graphml", directed=True)
    with pytest.raises(tr.TrembleError, match="not GraphML"):
        load(text[:-5], "a.graphml")


@pytest.mark.parametrize(
    ("text", "message", "way_out", "expected"),
    [
        ("0 1\n1 0\n1 2", "directed=true.*directed=false", {"directed": False}, [1, 2, 1]),
        ("0 1 2\n1 0 3", "line 2.*different weights", {"directed": True}, [2, 3]),
        ("0 1 1 1700000000", "line 1.*weights=1", {"weights": 1}, [1, 1]),
        ("0 1 1,5", "line 1.*weights=1", {"weights": 1.5}, [1.5, 1.5]),
        ("from to year\n0 1 1999", "third column is 'year'", {"weights": 1}, [1, 1]),
        ("0 1 nan", "a weight must be a number", {"weights": 2}, [2, 2]),
    ],
)
def test_a_doubtful_list_is_refused_with_the_setting(load, text, message, way_out, expected):
    with pytest.raises(tr.TrembleError, match=message):
        load(text)
    assert list(degrees(load(text, **way_out)).values()) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "no edges"),
        ("0 1\n2", "line 2: every line needs two nodes"),
        ("3 3 2\n1 2\n2 3", "line 2: every line needs two nodes"),
        ("My network\n0 1", "line 1.*# before a heading"),
        ("New York Boston", "double quotes"),
        ("0,,1.5", "line 1: every line needs two nodes"),
        ("a b 1,5", "line 1: every line needs two nodes"),
        ("target,source\na,b", "in that order"),
        ("0 1\n0 1", "line 2.*listed twice"),
        ("0 1 {'weight': ", "cannot read the attributes"),
    ],
)
def test_bad_edge_lists(load, text, message):
    with pytest.raises(tr.TrembleError, match=f"a.edges: .*{message}"):
        load(text)

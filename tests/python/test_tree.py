"""rp.tree: order, structures, paths, cycles, custom nodes, and the native traversals against their plain twins."""

import dataclasses
import enum
import pickle
from collections import OrderedDict, defaultdict, namedtuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reprise import _core, tree
from reprise.tree import _plain

Pair = namedtuple("Pair", "z a")
Side = enum.Enum("Side", {"LEFT": "left"}, type=str)
Colour = enum.Enum("Colour", "RED BLUE")


class Layer(tree.Node):
    weight: object
    bias: object = None
    kind: str = tree.field(static=True, default="dense")


@tree.dataclass
class Checked:
    value: int

    def __post_init__(self):
        assert isinstance(self.value, int)


@dataclasses.dataclass
class Bag:
    items: object
    tag: str


tree.register_node(Bag, lambda bag: (bag.items, bag.tag), lambda tag, items: Bag(items, tag))

TRAVERSALS = {
    "flatten": tree.flatten,
    "leaves": tree.leaves,
    "structure": tree.structure,
    "paths": tree.paths,
    "items": tree.items,
    "raise_for_cycles": tree.raise_for_cycles,
    "map": lambda t, **options: tree.map(lambda x: x, t, **options),
    "map_with_path": lambda t, **options: tree.map_with_path(lambda keys, x: x, t, **options),
}
every_traversal = pytest.mark.parametrize("traverse", TRAVERSALS.values(), ids=TRAVERSALS)


@pytest.mark.parametrize(
    ("value", "items"),
    [
        ([7, (8, 9)], [("0", 7), ("1/0", 8), ("1/1", 9)]),
        (Pair(1, 2), [("z", 1), ("a", 2)]),
        (Layer(1, 2), [("weight", 1), ("bias", 2)]),
        ({"b": 1, "a": 2}, [("a", 2), ("b", 1)]),
        ({"é": 1, "z": 2}, [("z", 2), ("é", 1)]),
        (defaultdict(list, b=1, a=2), [("a", 2), ("b", 1)]),
        ({"a": 1, 10: 2, 9: 3, 9.5: 4}, [("9.5", 4), ("9", 3), ("10", 2), ("a", 1)]),
        ({Colour.BLUE: 1, Colour.RED: 2}, [("Colour.BLUE", 1), ("Colour.RED", 2)]),
        (OrderedDict(b=1, a=2), [("b", 1), ("a", 2)]),
        ([None, [], 1], [("2", 1)]),
        (Bag([4, 5], "t"), [("0", 4), ("1", 5)]),
        (Bag({"y": 4, "x": 5}, "t"), [("y", 4), ("x", 5)]),
        ("text", [("", "text")]),
        ({1, 2}, [("", {1, 2})]),
    ],
    ids=repr,
)
def test_child_order_keys_and_round_trip(value, items):
    assert tree.items(value) == items
    leaves, structure = tree.flatten(value)
    assert (leaves, structure) == (tree.leaves(value), tree.structure(value))
    assert repr(tree.unflatten(structure, iter(leaves))) == repr(value)
    assert all(tree.get(value, path) == leaf for path, leaf in items)


def test_subclasses_of_nodes_are_leaves():
    for value in (type("L", (list,), {})([1]), type("D", (dict,), {})(a=1), type("B", (Bag,), {})([1], "t")):
        assert tree.leaves(value)[0] is value


@every_traversal
def test_is_leaf_is_asked_first_of_the_root_and_of_none(traverse):
    asked = []
    traverse([None, [1]], is_leaf=lambda node: asked.append(node) or node == [1])
    assert asked == [[None, [1]], None, [1]]


def test_is_leaf_makes_leaves():
    assert tree.leaves([None, (1, 2)], is_leaf=lambda node: not isinstance(node, list)) == [None, (1, 2)]


def test_unflatten_refuses_the_wrong_leaf_count():
    with pytest.raises(ValueError, match="2 leaves, but 3"):
        tree.unflatten(tree.structure([1, 2]), [1, 2, 3])


@pytest.mark.parametrize(
    ("a", "b", "equal"),
    [
        ({"a": 1, "b": [2]}, {"b": [3], "a": 4}, True),
        ({Colour.RED: 1, Colour.BLUE: [2]}, {Colour.BLUE: [3], Colour.RED: 4}, True),
        (OrderedDict(a=1, b=2), OrderedDict(b=2, a=1), False),
        ([1], (1,), False),
        (Pair(1, 2), (1, 2), False),
        (None, [], False),
        ({"a": 1}, {"b": 1}, False),
        (Layer(1), Layer(1, kind="conv"), False),
    ],
)
def test_structure_equality(a, b, equal):
    assert (tree.structure(a) == tree.structure(b)) is equal
    assert len({tree.structure(a), tree.structure(b)}) == (1 if equal else 2)


def test_a_structure_prints_and_pickles():
    structure = tree.structure({"w": (7, [8]), "o": None})
    assert repr(structure) == "Structure({'w': (*, [*]), 'o': None})"
    assert pickle.loads(pickle.dumps(structure)) == structure


@pytest.mark.parametrize("kind", [dict, OrderedDict])
@pytest.mark.parametrize("keys", [("b", "a"), (Colour.RED, Colour.BLUE)])
def test_map_pairs_by_key_and_keeps_the_first_order(kind, keys):
    p, q = keys
    result = tree.map(lambda x, y: x + y, kind({p: 1, q: 2}), kind({q: 20, p: 10}))
    assert list(result.items()) == [(p, 11), (q, 22)]


def test_map_with_path_passes_key_tuples():
    result = tree.map_with_path(lambda keys, x, y: (keys, x + y), {Side.LEFT: [1]}, {Side.LEFT: [2]})
    assert result == {Side.LEFT: [((Side.LEFT, 0), 3)]}
    assert result[Side.LEFT][0][0][0] is Side.LEFT


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([1], (1,), "list.*tuple"),
        ([1], [1, 2], "length 1.*length 2"),
        ({"p": 1}, {"q": 1}, "'p'.*'q'"),
        (Layer(1), Layer(1, kind="conv"), "dense.*conv"),
        (1, [1], "leaf.*list"),
        (None, 1, "None.*leaf"),
    ],
)
def test_map_names_the_first_mismatch_and_both_sides(a, b, message):
    with pytest.raises(ValueError, match=f"'k/1'.*{message}"):
        tree.map(lambda x, y: x, {"z": [1], "k": [0, a]}, {"z": [], "k": [0, b]})


def test_paths():
    assert tree.paths({"w": (7, [8]), "o": None}) == {"w": ("w/0", ["w/1/0"]), "o": None}
    assert tree.paths([[1]], separator=".") == [["0.0"]]
    assert tree.paths(3) == ""
    [(key, path)] = tree.paths({Side.LEFT: 1}).items()
    assert (key is Side.LEFT, path) == (True, "Side.LEFT")


def test_get():
    value = {"a": [Pair(1, {"b": 2})], "a/0/c": 3, Side.LEFT: 4}
    assert tree.get(value, "a/0/a/b") == tree.get(value, ("a", 0, "a", "b")) == 2
    assert (tree.get(value, "a/0/c"), tree.get(value, "Side.LEFT")) == (3, 4)
    assert tree.get(value, "") is tree.get(value, ()) is value


@pytest.mark.parametrize(("path", "prefix"), [("a/5/x", "a/5"), (("q", "r"), "q"), ("a/0/x/y", "a/0/x")])
def test_get_names_the_shortest_missing_prefix(path, prefix):
    value = defaultdict(list, a=[1])
    with pytest.raises(KeyError) as caught:
        tree.get(value, path)
    assert (caught.value.args, list(value)) == ((prefix,), ["a"])


def test_set_returns_a_new_tree_and_creates_dict_levels():
    value = {"z": [Layer(1, {})], "a": 2}
    assert list(tree.set(value, "z/0/weight", 5).items()) == [("z", [Layer(5, {})]), ("a", 2)]
    assert tree.set(value, ("z", 0, "bias", "p", "q"), 5)["z"] == [Layer(1, {"p": {"q": 5}})]
    assert tree.set(value, "", 5) == 5
    assert value == {"z": [Layer(1, {})], "a": 2}
    for path in ("z/1", "a/b"):
        with pytest.raises(KeyError, match=path):
            tree.set(value, path, 5)


def test_a_shared_subtree_is_visited_twice():
    shared = [1]
    assert tree.leaves([shared, {"k": shared}]) == [1, 1]


@every_traversal
def test_a_cycle_names_both_paths(traverse):
    value = {"a": [0, Bag([], "t")]}
    value["a"][1].items.append(value["a"])
    with pytest.raises(ValueError, match="cycle.*'a/1/0'.*'a'"):
        traverse(value)


@every_traversal
def test_depth_is_limited(traverse):
    value = 1
    for _ in range(1000):
        value = [value]
    traverse(value)
    with pytest.raises(ValueError, match="limit of 1000"):
        traverse([value])


def test_registering_twice_is_refused():
    for cls in (Bag, list, Layer):
        with pytest.raises(ValueError, match="already"):
            tree.register_node(cls, lambda node: ((), None), lambda static, children: None)


def test_dataclass_nodes_are_frozen_nestable_and_replaceable():
    layer = Layer(Checked(1), kind="conv")
    with pytest.raises(dataclasses.FrozenInstanceError):
        layer.bias = 1
    assert tree.items(layer) == [("weight/value", 1)]
    assert layer.replace(bias=2) == Layer(Checked(1), 2, "conv")
    assert Checked(1).replace(value=2) == Checked(2)


def test_rebuilding_a_dataclass_skips_init():
    assert tree.map(str, Checked(1)).value == "1"


def test_a_callback_may_change_the_container_being_flattened():
    value = [[1], [2], [3]]
    assert tree.leaves(value, is_leaf=lambda node: node == 1 and value.clear()) == [1, 2, 3]


trees = st.recursive(
    st.none() | st.integers(),
    lambda child: st.one_of(
        st.lists(child, max_size=3),
        st.tuples(child, child),
        st.builds(Pair, child, child),
        st.builds(Layer, child, child),
        st.dictionaries(st.text("ab\0é", max_size=2), child, max_size=4),
        st.dictionaries(st.integers() | st.text("ab", max_size=1), child, max_size=3).map(OrderedDict),
    ),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(trees)
def test_native_traversals_agree_with_their_twins(value):
    parts = _core.flatten_tree(value, None)
    assert parts == _plain.flatten_tree(value, None)
    assert repr(_core.unflatten_tree(*parts)) == repr(_plain.unflatten_tree(*parts)) == repr(value)


def test_a_dataclass_on_a_built_in_base_cannot_be_rebuilt():
    @tree.dataclass
    class Failure(Exception):
        code: int

    with pytest.raises(TypeError, match="Failure"):
        tree.map(abs, Failure(1))


def test_a_namedtuple_whose_items_do_not_fit_its_fields_is_refused():
    damaged = tuple.__new__(namedtuple("One", "only"), (1, 2))
    with pytest.raises(ValueError, match="One has 2 items"):
        tree.flatten([damaged, 3])

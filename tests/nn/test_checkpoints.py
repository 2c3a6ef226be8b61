"""`save` and `load`: round trips, `like`, other programs' files, damaged files and failed saves."""

import collections
import json
import pathlib
import random
import signal
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import safetensors.numpy
from small_models import NET, STATE

import reprise as rp

Pair = collections.namedtuple("Pair", "left right")


def every_kind():
    return {
        "z": [rp.asarray([[1.5, -0.0], [np.inf, np.nan]], rp.float32).T, (rp.asarray(True), None, [], {})],
        "a": collections.OrderedDict(y=rp.zeros((0, 3), rp.int32), x=rp.arange(3)[::-1]),
        "plain": [3, -(2**70), 0.1, False, 'é\n"\ud800', np.arange(2.0), np.float32(2)],
        "keys": {1: 1, "1": 2, (2, "b"): 3, None: 4, 0.5: 5, "": 6},
        "a/x": rp.asarray(0.1),
        "__metadata__": 7,
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def write(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def entry(dtype="F32", shape=(1,), offsets=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    "tree", [every_kind(), rp.ones(2), None, {}, 5], ids=["nested", "leaf", "none", "empty", "int"]
)
def test_plain_containers_come_back_as_they_were(path, tree):
    rp.save(path, tree)
    assert repr(rp.load(path)) == repr(rp.load(str(path), like=tree)) == repr(tree)


def test_a_file_of_version_1_stays_readable():
    assert repr(rp.load(pathlib.Path(__file__).with_name("files") / "version1.safetensors")) == repr(every_kind())


def complex_leaves():
    waves = rp.asarray([[1 + 2j, 0.1 - 1e-300j, 3], [4j, complex(np.inf, -0.0), 6]]).T
    return {"waves": waves, "none": rp.zeros((0, 2), rp.complex128), "numpy": [np.array([1j]), np.complex128(0.1j)]}


def test_a_file_of_version_2_stays_readable():
    stored = rp.load(pathlib.Path(__file__).with_name("files") / "version2.safetensors")
    assert repr(stored) == repr(complex_leaves())


def test_complex128_is_stored_as_marked_pairs_and_alone_needs_version_2(path):
    rp.save(path, complex_leaves())
    assert repr(rp.load(path)) == repr(rp.load(path, like=complex_leaves())) == repr(complex_leaves())
    with safetensors.safe_open(path, "numpy") as file:
        metadata, arrays = file.metadata(), safetensors.numpy.load_file(path)
    assert metadata["reprise.version"] == "2" and arrays["waves"][1, 0].tolist() == [0.1, -1e-300]
    del metadata["reprise.complex128.waves"]
    safetensors.numpy.save_file(arrays, path, metadata)
    with pytest.raises(ValueError, match="checksum is wrong"):
        rp.load(path)
    write(path, {"w": entry(), "__metadata__": {"reprise.complex128.w": ""}}, bytes(4))
    with pytest.raises(ValueError, match="'w' is marked as complex128"):
        rp.load(path)
    rp.save(path, rp.ones(1, rp.complex64))
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata()["reprise.version"] == "1"


def test_like_rebuilds_any_tree(path):
    tree = Pair(rp.nn.WeightedSummary(rp.asarray(1.5), 2), collections.defaultdict(list, k=rp.ones(1)))
    rp.save(path, tree)
    assert repr(rp.load(path, like=rp.tree.map(lambda leaf: 0 * leaf, tree))) == repr(tree)
    assert rp.load(path)["left"]["weight"] == 2


def test_like_may_hold_specs_and_decides_the_float_dtype(path):
    rp.save(path, rp.tree.map(lambda leaf: leaf.astype(rp.float64), STATE))
    assert repr(rp.load(path, like=NET.state_specs())) == repr(STATE)


def test_like_names_every_difference(path):
    rp.save(
        path, {"same": rp.ones(1), "extra": [1, 2], "shape": rp.ones((2, 3)), "kind": rp.ones(1), "wide": rp.arange(1)}
    )
    integers = rp.zeros(1, rp.int32)
    with pytest.raises(ValueError) as raised:
        rp.load(path, {"same": rp.ones(1), "lost": {"a": 1}, "shape": rp.ones(6), "kind": integers, "wide": integers})
    assert str(raised.value).splitlines() == [
        f"{str(path)!r} does not match `like`:",
        "  misshapen: 'kind' has shape (1,), float64, but `like` has shape (1,), int32",
        "  missing from the file: 'lost/a'",
        "  misshapen: 'shape' has shape (2, 3), float64, but `like` has shape (6,), float64",
        "  misshapen: 'wide' has shape (1,), int64, but `like` has shape (1,), int32",
        "  extra in the file: 'extra/0'",
        "  extra in the file: 'extra/1'",
    ]


def test_the_safetensors_package_loads_our_files(path):
    rp.save(path, {"state": STATE, "step": 3, "flags": [rp.asarray([True, False, True])]})
    loaded = safetensors.numpy.load_file(path)
    assert loaded.keys() == {"state/body/cell/w", "state/head/w", "state/table/w", "step", "flags/0"}
    assert (loaded["state/head/w"].tolist(), loaded["step"]) == (STATE["head"]["w"].tolist(), 3)


def test_its_files_load(path):
    names = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64".split()
    arrays = {name: np.array([[0, -1, 100]]).astype(name) for name in names}
    arrays |= {"é": np.zeros((0, 3), "int8"), "": np.zeros(0), "no axes": np.array(1j, "complex64")}
    arrays |= {"uint64": np.array([2**63 - 1], "uint64"), "float16": np.arange(2**16, dtype="uint16").view("float16")}
    safetensors.numpy.save_file(arrays, path, metadata={"format": "pt"})
    loaded = rp.load(path)
    assert loaded.keys() == arrays.keys() and loaded["float16"].dtype == rp.float32
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array)
    write(
        path,
        {"w": {"other": {"shape": [[7]]}} | entry("BF16", [2]), "__metadata__": None},
        struct.pack("<HH", 0x3FC0, 0xFF80),
    )
    assert rp.load(path)["w"].tolist() == [1.5, -np.inf]


def ours(records, version="1"):
    return {"w": entry(), "__metadata__": {"reprise.version": version, "reprise.tree": records}}


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (b"{", "not a JSON object"),
        (b"[" * 100_000 + b"]" * 100_000, "not a JSON object"),
        (b"{}\0more", "not a JSON object"),
        (b'{"\xff":{}}', "not a JSON object"),
        (json.dumps({"w": entry("I32"), "v": entry()}).replace('"v"', '"w"').encode(), "repeats the key 'w'"),
        (b'{"w":{"dtype":"F32","dtype":"I32"}}', "repeats the key 'dtype'"),
        (b'{"__metadata__":{"a":"1","a":"2"}}', "repeats the key 'a'"),
        ({"w": entry(shape=[[1]])}, "no valid shape"),
        ({"w": 1}, "no valid dtype"),
        ({"w": entry("F8_E5M2")}, "unsupported dtype 'F8_E5M2'"),
        ({"w": entry(shape=[-1])}, "no valid shape"),
        ({"w": entry(shape=[2**40, 2**40, 0])}, "impossible shape"),
        ({"w": entry(shape=[2])}, "needs 8 bytes"),
        ({"w": entry(offsets=[4, 0])}, "no valid data_offsets"),
        ({"w": entry(offsets=[4, 8])}, "gap"),
        ({"w": entry(), "v": entry()}, "overlaps"),
        ({"w": entry(shape=[2**40], offsets=[0, 2**42])}, "cut short"),
        ({}, "stray bytes"),
        ({"w": entry(), "__metadata__": {"a": 1}}, "metadata"),
        (ours("[]", version="3"), "version '3'"),
        (ours("["), "malformed"),
        (ours("7"), "malformed"),
        (ours('[["list",2],["tensor","w"]]'), "2 children"),
        (ours('[["tensor","v"]]'), "cannot use"),
        (ours('[["os.system","w"]]'), "cannot use"),
        (ours('[["none"]]'), "no place for the tensor 'w'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_named_with_its_cause(path, header, cause):
    write(path, header, bytes(4))
    with pytest.raises(ValueError, match=cause) as raised:
        rp.load(path)
    assert str(path) in str(raised.value)


def test_every_cut_is_an_error(path):
    rp.save(path, STATE)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="model.safetensors.*cut short"):
            rp.load(path)


def test_a_changed_byte_is_a_value_error_unless_it_changes_nothing(path):
    rp.save(path, every_kind())
    whole, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(500):
        position = rng.randrange(len(whole))
        path.write_bytes(whole[:position] + bytes([rng.choice(b'019[]{}",-e\\\xff')]) + whole[position + 1 :])
        try:
            assert repr(rp.load(path)) == repr(every_kind())
        except ValueError as error:
            refused += str(path) in str(error)
    assert refused > 400


def test_the_checksum_is_the_one_specified_and_outlives_another_writer(path):
    rp.save(path, {"w": np.arange(150.0).reshape(3, 50), "odd": np.arange(37, dtype="uint8"), "note": "text"})
    with safetensors.safe_open(path, "numpy") as file:
        metadata, arrays = file.metadata(), safetensors.numpy.load_file(path)
    parts = [b"w F64 3 50" + arrays["w"].tobytes(), b"odd U8 37" + arrays["odd"].tobytes()]
    parts += [b"reprise.version", b"reprise.tree" + metadata["reprise.tree"].encode()]
    assert metadata["reprise.checksum"] == f"{sum(map(zlib.crc32, parts)) % 2**32:010}"
    safetensors.numpy.save_file(arrays, path, metadata | {"format": "np"})
    assert rp.load(path)["w"][2, 49] == 149

    safetensors.numpy.save_file(arrays, path, metadata | {"reprise.version": "3"})
    with pytest.raises(ValueError, match="Upgrade Reprise"):
        rp.load(path)

    arrays["w"][2, 49] = 0
    safetensors.numpy.save_file(arrays, path, metadata)
    with pytest.raises(ValueError, match="model.safetensors.*checksum is wrong.*remove 'reprise.checksum'"):
        rp.load(path)
    del metadata["reprise.checksum"]
    safetensors.numpy.save_file(arrays, path, metadata)
    assert rp.load(path)["w"][2, 49] == 0


def test_failures_of_the_system_are_os_errors(tmp_path):
    for action in (rp.load, lambda path: rp.save(path, 1)):
        with pytest.raises(FileNotFoundError, match="absent"):
            action(tmp_path / "absent" / "file")
        with pytest.raises(IsADirectoryError):
            action(tmp_path)


def test_a_tree_that_cannot_be_saved_leaves_the_old_file(path):
    rp.save(path, "old")
    with pytest.raises(TypeError, match="'a/1' has the type object"):
        rp.save(path, {"a": [1, object()]})
    assert rp.load(path) == "old" and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("saving", ["rp.save(path, rp.zeros(10_000))", "rp.export(rp.sin, rp.zeros(3)).save(path)"])
def test_a_full_disk_or_a_kill_in_the_middle_of_a_save_leaves_the_old_file(path, saving):
    rp.save(path, "old")
    script = f"""if True:
        import os, resource, signal, sys, reprise as rp
        path = sys.argv[1]
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))
        try:
            {saving}
        except OSError as error:
            print(error, os.listdir(os.path.dirname(path)), flush=True)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        {saving}"""
    done = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True, text=True)
    assert done.returncode == -signal.SIGXFSZ and "too large" in done.stdout and str([path.name]) in done.stdout
    assert rp.load(path) == "old"


def test_a_save_follows_a_link_and_keeps_permissions(path):
    rp.save(path, 1)
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    rp.save(link, 2)
    assert link.is_symlink() and rp.load(path) == 2 and path.stat().st_mode & 0o777 == 0o600


def test_numpy_numbers_as_keys_come_back_as_numbers(tmp_path):
    counts = {np.int64(3): 1, np.float32(0.5): 2, (np.True_, "a"): 3}
    rp.save(tmp_path / "counts", counts)
    assert rp.load(tmp_path / "counts") == counts == rp.load(tmp_path / "counts", like=counts)


def test_keys_that_would_merge_are_refused_before_the_old_file_is_replaced(tmp_path):
    rp.save(tmp_path / "state", {"old": 1})
    with pytest.raises(ValueError, match=r"the keys inf and 'inf' of one dict"):
        rp.save(tmp_path / "state", {float("inf"): 1, "inf": 2})
    assert rp.load(tmp_path / "state") == {"old": 1}


@pytest.mark.parametrize(
    "entries",
    [[("a", {"b": 1.0}), ("a/b", 2.0), ("a/b~", 3.0)], [(1, 1.0), ("1", 2.0)], [("", {"": 1.0}), ("/", 2.0)]],
    ids=["slash", "number", "empty"],
)
def test_leaves_with_one_path_are_told_apart_by_their_keys(path, entries):
    rp.save(path, collections.OrderedDict(entries))
    expected = collections.OrderedDict(entries[::-1])
    assert rp.load(path, like=rp.tree.map(lambda leaf: 0.0, expected)) == expected
    with pytest.raises(ValueError, match="extra in the file: .* with the keys"):
        rp.load(path, like=dict(entries[1:]))


def test_a_complex_number_is_a_leaf(path):
    rp.save(path, {"z": 0.1 - 3j})
    assert repr(rp.load(path)) == repr(rp.load(path, like={"z": 0j})) == repr({"z": 0.1 - 3j})

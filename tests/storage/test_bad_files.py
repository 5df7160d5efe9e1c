import copy
import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest

import staymode as sm
from staymode.storage.checks import Inconsistent
from staymode.storage.codec import Decoder

GP = "model.mixture.experts.0.gp"


def entries(path):
    with np.load(path) as file:
        return dict(file)


def as_text(text):
    return np.frombuffer(text.encode(), np.uint8)


@pytest.fixture
def refusal(tmp_path, version1):
    """The message for the version 1 model with some entries replaced, by arrays or by raw bytes."""

    def message(changes, compression=zipfile.ZIP_STORED):
        path = tmp_path / "bad.npz"
        with zipfile.ZipFile(path, "w", compression) as archive:
            for name, value in (entries(version1 / "model.npz") | changes).items():
                if value is not None:
                    with archive.open(f"{name}.npy", "w") as member:
                        member.write(value) if isinstance(value, bytes) else np.save(member, value)
        tracemalloc.start()
        try:
            with pytest.raises(sm.InputError) as caught:
                sm.load(path)
            assert tracemalloc.get_traced_memory()[1] < 10e6
        finally:
            tracemalloc.stop()
        assert "bad.npz" in str(caught.value) and "\n" not in str(caught.value)
        return str(caught.value)

    return message


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"staymode_version": np.array(3)}, "version 3, newer"),
        ({"staymode_version": None}, "isn't a file that staymode saved"),
        ({"staymode_version": np.arange(3)}, "damaged"),
        ({"manifest": None}, "manifest is missing"),
        ({"manifest": as_text("[" * 200_000)}, "recursion"),
        ({"manifest": as_text('{"record": "os.system", "fields": {}}')}, "holds no model"),
        ({"manifest": as_text('{"record": "model", "fields": {}}')}, "lacks the field 'mixture'"),
        ({f"{GP}.mean": None}, "missing"),
        ({f"{GP}.mean": np.array([{"pickled": 1}])}, "object values"),
        ({f"{GP}.mean": np.zeros((2, 9), np.float32)}, "float32"),
        ({f"{GP}.mean": np.zeros((2, 9), int)}, "wrong dtype"),
        ({f"{GP}.mean": np.full((2, 9), np.nan)}, "NaN"),
        ({f"{GP}.basis.lengthscales": np.zeros(4)}, "isn't positive"),
        ({"model.mixture.gate.columns": np.array([0, 4])}, "out of range"),
        ({"model.mixture.survey.modes": np.full(300, 2)}, "out of range"),
        ({"model.mixture.experts.0.correlation": np.array([[1.0, 2], [2, 1]])}, "correlation"),
    ],
)
def test_a_bad_entry_is_named(refusal, changes, expected):
    assert expected in refusal(changes)


def test_claimed_sizes_are_never_allocated(refusal):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, dict(descr="<f8", fortran_order=False, shape=(10**6, 10**6)))
    assert "shape that it claims" in refusal({f"{GP}.mean": header.getvalue()})
    assert "once unpacked" in refusal({f"{GP}.mean": np.zeros(2 * 10**6)}, zipfile.ZIP_DEFLATED)
    assert "unknown way" in refusal({}, zipfile.ZIP_BZIP2)
    assert "too many members" in refusal({f"{index}{'x' * 60_000}": b"" for index in range(80)})


def test_cut_foreign_and_absent_files(version1, tmp_path):
    whole, path = (version1 / "model.npz").read_bytes(), tmp_path / "model.npz"
    flipped = whole[:30_000] + bytes(b ^ 1 for b in whole[30_000:31_000]) + whole[31_000:]
    for content in (b"", b"x,y\n1,2\n", whole[:40], whole[:30_000], whole[:-1], flipped):
        path.write_bytes(content)
        with pytest.raises(sm.InputError, match="cut short, damaged or not a staymode file"):
            sm.load(path)
    with pytest.raises(sm.InputError, match="No such file"):
        sm.load(tmp_path / "absent.npz")
    with pytest.raises(sm.InputError, match="isn't a file"):
        sm.load(tmp_path)


@pytest.mark.parametrize(("kind", "cls"), [("model", sm.Model), ("plan", sm.Plan)])
def test_every_array_has_its_shape_checked(version1, kind, cls):
    arrays = entries(version1 / f"{kind}.npz")
    tree = json.loads(arrays["manifest"].tobytes())
    for name in (name for name in arrays if name.startswith(kind)):
        shape = arrays[name].shape
        for wrong in ((*shape, 1), (*shape[:-1], 77)):
            with pytest.raises(Inconsistent):
                Decoder(arrays | {name: np.ones(wrong, arrays[name].dtype)}, None).value(tree, cls, kind)
                pytest.fail(f"{name} was accepted with shape {wrong}")


def places(node, path=()):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield (*path, key)
        yield from places(node[key], (*path, key))


@pytest.mark.parametrize(("kind", "cls"), [("model", sm.Model), ("plan", sm.Plan)])
def test_every_value_in_the_manifest_has_its_type_checked(version1, kind, cls):
    arrays = entries(version1 / f"{kind}.npz")
    tree = json.loads(arrays["manifest"].tobytes())
    for *parents, last in list(places(tree)):
        for wrong in ([[[]]], 10**400):
            node = changed = copy.deepcopy(tree)
            for key in parents:
                node = node[key]
            node[last] = wrong
            with pytest.raises(Inconsistent):
                Decoder(arrays, None).value(changed, cls, kind)

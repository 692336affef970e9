"""Weights in other files. Tests load both ways: a client passes descriptors, and the engine opens paths."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import inferd
from support.text_models import parse

WEIGHTS = np.arange(3000, dtype=np.float32)


def write_model(path, location="weights.bin", offset=0, length=WEIGHTS.nbytes):
    model = parse("g (float[3000] x) => (float[3000] y) { y = Add(x, w) }")
    tensor = model.graph.initializer.add(name="w", dims=WEIGHTS.shape, data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def weights_of(client, name):
    return client.infer(name, {"x": np.zeros_like(WEIGHTS)})["y"]


@pytest.fixture(params=["descriptors", "paths"])
def read_weights(request, client, daemon):
    """Gives the weights that a model loads, or raises inferd.Error."""

    def by_descriptors(path):
        client.load("external", path)
        try:
            return weights_of(client, "external")
        finally:
            client.unload("external")

    def by_paths(path):
        checked = daemon.ctl("check", path)
        if checked.returncode != 0:
            raise inferd.Error(checked.stderr, "invalid_argument")
        return by_descriptors(path)

    return by_descriptors if request.param == "descriptors" else by_paths


@pytest.mark.parametrize("offset", [0, 3, 5 << 30])
def test_data_lies_at_any_offset(read_weights, tmp_path, offset):
    (tmp_path / "data files").mkdir()
    with (tmp_path / "data files/wägen").open("wb") as file:
        file.seek(offset)
        file.write(WEIGHTS.tobytes())
    path = write_model(tmp_path / "model.onnx", "./data files/wägen", offset)
    np.testing.assert_array_equal(read_weights(path), WEIGHTS)


@pytest.mark.parametrize("one_file", [False, True])
def test_files_as_onnx_saves_them(read_weights, tmp_path, one_file):
    model = parse("g (float[3000] x) => (float[3000] y) { k = Constant()  a = Add(x, w)  y = Add(a, k) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS * 3, "w"))
    model.graph.node[0].attribute.append(
        onnx.helper.make_attribute("value", numpy_helper.from_array(-WEIGHTS, "k"))
    )
    options = {"all_tensors_to_one_file": one_file, "location": "data", "convert_attribute": True}
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, **options)
    np.testing.assert_array_equal(read_weights(tmp_path / "model.onnx"), WEIGHTS * 2)


def test_the_hugging_face_cache_links_into_blobs(read_weights, tmp_path):
    write_model(tmp_path / "blobs/1f")
    (tmp_path / "blobs/2e").write_bytes(WEIGHTS.tobytes())
    snapshot = tmp_path / "snapshots/main/onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1f")
    (snapshot / "weights.bin").symlink_to("../../../blobs/2e")
    np.testing.assert_array_equal(read_weights(snapshot / "model.onnx"), WEIGHTS)


@pytest.mark.parametrize("location", ["../outside", "inner/../../outside", "{root}/outside", "link"])
def test_data_may_not_lie_outside_the_folder(read_weights, tmp_path, location):
    (tmp_path / "outside").write_bytes(WEIGHTS.tobytes())
    path = write_model(tmp_path / "folder/model.onnx", location.format(root=tmp_path))
    (path.parent / "inner").mkdir()
    (path.parent / "link").symlink_to("../outside")
    with pytest.raises(inferd.Error, match="outside the model's folder"):
        read_weights(path)


@pytest.mark.parametrize(
    ("content", "entries", "message"),
    [
        (None, {}, "weights.bin"),
        (
            bytes(100),
            {},
            'weights.bin": tensor "w": it needs 12000 bytes at offset 0, but the file has only 100',
        ),
        (WEIGHTS.tobytes(), {"offset": 2**63 - 1}, "but the file has only 12000"),
        (WEIGHTS.tobytes(), {"offset": -1}, "offset of its external data"),
        (WEIGHTS.tobytes(), {"length": 8}, "has 8 bytes, expected 12000"),
        (b"version https://git-lfs.github.com/spec/v1\n", {}, 'weights.bin": it is a Git LFS pointer'),
    ],
    ids=["missing", "short", "far", "negative", "length", "pointer"],
)
def test_bad_data_is_named(read_weights, tmp_path, content, entries, message):
    if content is not None:
        (tmp_path / "weights.bin").write_bytes(content)
    with pytest.raises(inferd.Error, match=message):
        read_weights(write_model(tmp_path / "model.onnx", **entries))


def test_a_served_model_no_longer_needs_its_files(start_daemon, tmp_path):
    data = tmp_path / "weights.bin"
    data.write_bytes(WEIGHTS.tobytes())
    path = write_model(tmp_path / "served.onnx")
    with start_daemon("--models", path).client() as client:
        np.testing.assert_array_equal(weights_of(client, "served"), WEIGHTS)
        for content in (bytes(WEIGHTS.nbytes), b""):
            data.write_bytes(content)
            np.testing.assert_array_equal(weights_of(client, "served"), WEIGHTS)

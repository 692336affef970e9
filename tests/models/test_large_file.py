"""A model past protobuf's 2 GB, with one tensor past 32-bit offsets."""

import numpy as np
import onnx

from support.text_models import parse

ROWS, COLUMNS = 1_100_000, 1024


def test_a_model_of_over_4_gb(start_daemon, tmp_path):
    rows = np.array([0, ROWS // 2, ROWS - 1])
    expected = np.random.default_rng(0).standard_normal((len(rows), COLUMNS), np.float32)
    with (tmp_path / "table").open("wb") as file:
        for row, values in zip(rows, expected):
            file.seek(int(row) * values.nbytes)
            file.write(values.tobytes())
    model = parse(f"g (int64[N] ids) => (float[N,{COLUMNS}] y) {{ y = Gather(table, ids) }}")
    table = model.graph.initializer.add(name="table", dims=[ROWS, COLUMNS], data_type=onnx.TensorProto.FLOAT)
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    with start_daemon("--memory-limit", "4.5GiB").client() as client:
        client.load("large", tmp_path / "model.onnx")
        np.testing.assert_array_equal(client.infer("large", {"ids": rows})["y"], expected)

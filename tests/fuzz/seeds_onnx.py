"""Writes the ONNX fuzzer's seeds to a folder: small node tests of each operator, and graphs that fuse.

seeds_onnx.py FOLDER [CASES_PER_OPERATOR]
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.parser

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
MAX_SEED_BYTES = 6000


def with_constant_parameters(folder: Path) -> onnx.ModelProto:
    """All inputs but the first become initializers, since few would be valid with made-up content."""
    model = onnx.load(folder / "model.onnx")
    for index, port in list(enumerate(model.graph.input))[1:]:
        if port.type.HasField("tensor_type"):
            tensor = onnx.load_tensor(folder / f"test_data_set_0/input_{index}.pb")
            tensor.name = port.name
            model.graph.initializer.append(tensor)
            model.graph.input.remove(port)
    model.graph.name = model.producer_name = ""
    return model


def node_seeds(per_operator: int) -> Iterator[tuple[str, onnx.ModelProto]]:
    taken: Counter[str] = Counter()
    for folder in sorted(CASES.iterdir()):
        kind = onnx.load(folder / "model.onnx").graph.node[-1].op_type
        if taken[kind] >= per_operator or "expanded" in folder.name:
            continue
        model = with_constant_parameters(folder)
        if model.ByteSize() <= MAX_SEED_BYTES:
            taken[kind] += 1
            yield folder.name, model


def written_seeds() -> Iterator[tuple[str, onnx.ModelProto]]:
    """Models in ONNX's text form, among them each past finding."""
    for path in sorted(Path(__file__).with_name("onnx_models").glob("*.onnxtxt")):
        yield path.stem, onnx.parser.parse_model(path.read_text())


def main(folder: Path, per_operator: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in [*node_seeds(per_operator), *written_seeds()]:
        (folder / name).write_bytes(model.SerializeToString())


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 3)

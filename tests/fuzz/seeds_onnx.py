"""Writes the ONNX fuzzer's seeds to a folder: small node tests of each operator, and graphs that fuse.

seeds_onnx.py FOLDER [CASES_PER_OPERATOR]
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.parser
from onnx import numpy_helper

from support.node_cases import CASES, NodeCase

MAX_SEED_BYTES = 6000


def with_constant_parameters(case: NodeCase) -> onnx.ModelProto:
    """All inputs but the first become initializers, since few would be valid with made-up content."""
    model = case.model()
    for port in list(model.graph.input)[1:]:
        if port.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(case.inputs[port.name], port.name))
            model.graph.input.remove(port)
    model.graph.name = model.producer_name = ""
    return model


def node_seeds(per_operator: int) -> Iterator[tuple[str, onnx.ModelProto]]:
    taken: Counter[str] = Counter()
    for name, case in CASES.items():
        kind = case.model().graph.node[-1].op_type
        if taken[kind] >= per_operator or "expanded" in name:
            continue
        model = with_constant_parameters(case)
        if model.ByteSize() <= MAX_SEED_BYTES:
            taken[kind] += 1
            yield f"test_{name}", model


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

"""Random tree ensembles, in both of ONNX's forms, with inputs that sit on their thresholds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import numpy_helper

from support.draw import Draw
from support.graphs import Array, Graph

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
THRESHOLDS = (-np.inf, -2, -0.7, -0.0, 0.0, 1e-42, 0.1, 0.3, 1, 2, 3, np.inf)
LEAF_SCORES = ("all", "any", "tree's")
FEATURES = 5

Attributes = dict[str, Any]


def ml_graph(kind: str, *inputs: Array, version: int = 3, outputs: int = 1, **attributes: Any) -> Graph:
    graph = Graph()
    graph.opsets["ai.onnx.ml"] = version
    names = [graph.input(array) for array in inputs]
    return graph.output(*graph.nodes(kind, *names, outputs=outputs, domain="ai.onnx.ml", **attributes))


def tensor(items: Any, dtype: str) -> Any:
    return numpy_helper.from_array(np.array(items, dtype))


def samples(draw: Draw, dtype: str = "float32") -> Array:
    """Thresholds, their neighbours in both precisions, and missing values."""
    shape = [draw.choice([1, 3, 4, 9, 23, 24, 64, 65, 200]), FEATURES]
    if dtype.startswith("int"):
        return draw.rng.integers(-3, 5, shape).astype(dtype)
    exact = np.array([*THRESHOLDS, *np.array(THRESHOLDS, "float32"), 1e300])
    with np.errstate(over="ignore"):
        exact = exact.astype(dtype)
        near = [np.nextafter(exact, np.array(end, dtype)) for end in (-np.inf, np.inf)]
    return draw.rng.choice(np.concatenate([exact, *near, np.full(8, np.nan, dtype)]), shape)


def trees_by_ids(
    draw: Draw, prefix: str, targets: Sequence[int], weights: Sequence[float], scores: str = "all"
) -> Attributes:
    """A leaf `scores` "all" targets, "any" one, or its "tree's"."""
    lists: Attributes = defaultdict(list)
    modes = MODES if draw.chance() else [draw.choice(MODES[:4])]

    def grow(tree: int, number: int, leaves: int) -> int:
        position = len(lists["nodes_modes"])
        for name, item in {
            "treeids": tree,
            "nodeids": number,
            "modes": "LEAF" if leaves == 1 else draw.choice(modes),
            "featureids": draw.integer(0, FEATURES - 1),
            "values": float(draw.choice(THRESHOLDS)),
            "missing_value_tracks_true": draw.integer(0, 1),
            "truenodeids": 0,
            "falsenodeids": 0,
        }.items():
            lists[f"nodes_{name}"].append(item)
        if leaves == 1:
            chosen = {"all": targets, "any": [draw.choice(targets)], "tree's": [targets[tree % len(targets)]]}
            for target in chosen[scores]:
                weight = float(np.float32(draw.choice(weights)))
                for name, item in {
                    "treeids": tree,
                    "nodeids": number,
                    "ids": target,
                    "weights": weight,
                }.items():
                    lists[f"{prefix}_{name}"].append(item)
            return number + 1
        share = draw.integer(1, leaves - 1)
        lists["nodes_truenodeids"][position] = number + 1
        lists["nodes_falsenodeids"][position] = second = grow(tree, number + 1, share)
        return grow(tree, second, leaves - share)

    for tree in range(draw.choice([1, 3, 8, 11])):
        grow(tree, 0, draw.choice([1, 2, 7, 32, 33, 80]))
    return dict(lists)


def trees_by_positions(draw: Draw, targets: int, dtype: str, members: Sequence[int]) -> Attributes:
    lists: Attributes = defaultdict(list)

    def grow(leaves: int) -> int:
        if leaves == 1:
            lists["leaf_targetids"].append(draw.integer(0, targets - 1))
            lists["leaf_weights"].append(draw.rng.uniform(-1, 1))
            return len(lists["leaf_weights"]) - 1
        position, share = len(lists["nodes_modes"]), draw.integer(1, leaves - 1)
        for name, item in {
            "modes": min(draw.integer(0, 7), 6),
            "featureids": draw.integer(0, FEATURES - 1),
            "splits": draw.choice(THRESHOLDS),
            "missing_value_tracks_true": draw.integer(0, 1),
            "trueleafs": int(share == 1),
            "falseleafs": int(leaves - share == 1),
            "truenodeids": 0,
            "falsenodeids": 0,
        }.items():
            lists[f"nodes_{name}"].append(item)
        if lists["nodes_modes"][-1] == 6:
            lists["membership_values"] += [*draw.rng.choice(members, draw.integer(1, 3)), np.nan]
        lists["nodes_truenodeids"][position] = grow(share)
        lists["nodes_falsenodeids"][position] = grow(leaves - share)
        return position

    roots = [grow(draw.choice([2, 5, 20])) for _ in range(draw.choice([1, 9]))]
    types = {"nodes_modes": "uint8"} | dict.fromkeys(
        ["leaf_weights", "nodes_splits", "membership_values"], dtype
    )
    tensors = {name: tensor(items, types[name]) for name, items in lists.items() if name in types}
    return {**lists, **tensors, "tree_roots": roots, "n_targets": targets}

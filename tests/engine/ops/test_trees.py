import numpy as np
import pytest

import inferd
from support.draw import draws
from support.graphs import check, loaded, refusal
from support.trees import LEAF_SCORES, TRANSFORMS, ml_graph, samples, tensor, trees_by_ids, trees_by_positions

EXACTLY = {"rtol": 0, "atol": 0, "optimize": ["all"]}
CLOSELY = {"atol": 1e-4, "optimize": ["all"]}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_a_regressor_has_the_bits_of_onnxruntime(client, aggregate):
    for draw in draws(10):
        targets, dtype = draw.choice([1, 1, 3]), draw.choice(["float32", "float64"])
        weights = [0, *draw.rng.uniform(-1, 1, draw.choice([2, 50]))]
        trees = trees_by_ids(draw, "target", range(targets), weights, draw.choice(LEAF_SCORES))
        if dtype == "float64" and draw.chance():
            trees["nodes_values_as_tensor"] = tensor(trees.pop("nodes_values"), dtype)
            trees["target_weights_as_tensor"] = tensor(np.array(trees.pop("target_weights")) / 3, dtype)
        trees |= {"n_targets": targets, "base_values": [0.25] * targets if draw.chance() else None}
        x = samples(draw, dtype)
        check(client, ml_graph("TreeEnsembleRegressor", x, aggregate_function=aggregate, **trees), **EXACTLY)


@pytest.mark.parametrize("transform", TRANSFORMS[:4])
@pytest.mark.parametrize("scored", [[0], [1], [0, 1]])
def test_two_classes(client, transform, scored):
    for draw in draws(6):
        trees = trees_by_ids(draw, "class", scored, draw.rng.uniform(draw.choice([-0.25, 0]), 0.25, 50))
        trees |= {"classlabels_int64s": [7, 3], "post_transform": transform}
        trees["base_values"] = draw.choice([None, [-0.2], [0.1, -0.3]])
        check(client, ml_graph("TreeEnsembleClassifier", samples(draw), outputs=2, **trees), **CLOSELY)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_many_classes_and_their_ties(client, transform):
    for draw in draws(6):
        weights = [0.01, 0.03] if transform == "PROBIT" else [0.0, 0.1, -0.3]
        trees = trees_by_ids(draw, "class", range(4), weights, draw.choice(LEAF_SCORES))
        trees |= {"classlabels_int64s": [9, 2, 5, 4], "post_transform": transform}
        trees["base_values"] = draw.choice([None, [0.1, 0.0, 0.2, 0.1]])
        x = samples(draw, draw.dtype(["float32", "float64", "int32", "int64"]))
        check(client, ml_graph("TreeEnsembleClassifier", x, outputs=2, **trees), **CLOSELY)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_form_of_opset_5(client, dtype):
    for draw in draws(20):
        x, members = samples(draw, dtype), [0, 1, 2, 3]
        if draw.chance():  # With other members, ONNX Runtime would drop a feature's fraction.
            x, members = x.round(), [-2, 0, 1, 3, 70]
        trees = trees_by_positions(draw, draw.choice([1, 3]), dtype, members)
        trees |= {"aggregate_function": draw.integer(0, 3), "post_transform": draw.choice([0, 0, 0, 1, 2, 3])}
        graph = ml_graph("TreeEnsemble", x, version=5, **trees)
        check(client, graph, **(CLOSELY if trees["post_transform"] else EXACTLY))


def chain(length, rows=30, **changes):
    """Each node leads to the next on both sides, so there are 2 ** length paths."""
    x = np.zeros([rows, 1], "float32")
    ends = [0] * (length - 1) + [1]
    following = [*range(1, length), 0]
    attributes = {
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_modes": tensor([0] * length, "uint8"),
        "nodes_featureids": [0] * length,
        "nodes_splits": tensor([0] * length, "float32"),
        "nodes_truenodeids": following,
        "nodes_falsenodeids": following,
        "nodes_trueleafs": ends,
        "nodes_falseleafs": ends,
        "leaf_targetids": [0],
        "leaf_weights": tensor([2.5], "float32"),
    }
    return ml_graph("TreeEnsemble", x, version=5, **attributes | changes)


@pytest.mark.parametrize("length", [30, 100_000])
def test_a_deep_tree_with_shared_nodes_runs(client, length):
    check(client, chain(length), [np.full([30, 1], 2.5, "float32")], **EXACTLY)


def test_a_long_run_stops_at_its_deadline(client):
    graph = chain(1000, rows=500_000, tree_roots=[0] * 1000)
    with loaded(client, graph.typed_model()) as name, pytest.raises(inferd.Error) as raised:
        client.infer(name, graph.feeds, timeout=0.2)
    assert raised.value.code == "deadline_exceeded"


def test_models_with_the_same_trees_share_them(client):
    with loaded(client, chain(50).typed_model()):
        before = client.stats()["weights_cache"]
        with loaded(client, chain(50, rows=7).typed_model()):
            after = client.stats()["weights_cache"]
    assert (after["hits"], after["misses"]) == (before["hits"] + 1, before["misses"])


@pytest.mark.parametrize(
    ("length", "changes", "cause"),
    [
        (3, {"nodes_trueleafs": [0, 0, 0]}, "tree 0 has a cycle"),
        (3, {"nodes_falsenodeids": [1, 1, 0]}, "tree 0 has a cycle"),
        (3, {"nodes_falsenodeids": [1, 3, 0]}, "nodes_falsenodeids holds 3"),
        (3, {"nodes_featureids": [0, 1, 0]}, "read feature 1, but the input has only 1"),
        (3, {"nodes_featureids": [0, -1, 0]}, "nodes_featureids holds -1"),
        (3, {"nodes_featureids": [0]}, "nodes_featureids has 1 items, expected 3"),
        (3, {"leaf_targetids": [1]}, "scores target 1"),
        (3, {"tree_roots": [3]}, "tree_roots holds 3"),
        (3, {"nodes_modes": tensor([6, 0, 0], "uint8")}, "fewer sets"),
        (10_000, {"tree_roots": [0] * 10_000}, "one row can meet more than the limit"),
    ],
)
def test_a_broken_tree_is_refused(client, length, changes, cause):
    assert cause in refusal(client, chain(length, **changes))

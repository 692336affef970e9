"""Linear models, SVMs and the preparation of numeric features."""

import numpy as np
import pytest

from support.draw import draws
from support.graphs import check, refusal, single
from support.trees import TRANSFORMS, ml_graph

FEATURE_TYPES = ["float32", "float64", "int32", "int64"]


def floats(draw, count, low=-1, high=1):
    return draw.rng.uniform(low, high, count).tolist()


def features(draw, width, dtype="float32"):
    x = draw.array(draw.choice([[width], [1, width], [7, width], [300, width]]), dtype)
    return x // 8 if dtype.startswith("int") else x


@pytest.mark.parametrize("transform", TRANSFORMS[:4])
def test_linear_models(client, transform):
    for draw in draws(10):
        width, rows = draw.integer(1, 9), draw.choice([1, 2, 5])
        model = {"coefficients": floats(draw, width * rows), "intercepts": floats(draw, rows)}
        model["post_transform"] = transform
        x, labels = features(draw, width, draw.dtype(FEATURE_TYPES)), [8, 3, 5, 1, 0][: max(rows, 2)]
        check(client, ml_graph("LinearClassifier", x, outputs=2, classlabels_ints=labels, **model))
        check(client, ml_graph("LinearRegressor", features(draw, width), targets=rows, **model))


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines(client, kernel):
    for draw in draws(12):
        width, classes = draw.integer(1, 6), draw.choice([2, 2, 3, 5])
        counts, pairs = [draw.integer(1, 30) for _ in range(classes)], classes * (classes - 1) // 2
        model = {
            "kernel_type": kernel,
            "kernel_params": [0.3, 0.5, float(draw.integer(2, 4))],
            "support_vectors": floats(draw, sum(counts) * width),
        }
        classifier = {
            "vectors_per_class": counts,
            "coefficients": floats(draw, sum(counts) * (classes - 1)),
            "rho": floats(draw, pairs),
            "classlabels_ints": [8, 3, 5, 1, 0][:classes],
            "post_transform": draw.choice(TRANSFORMS[:3]),
        }
        if draw.chance():
            classifier |= {"prob_a": floats(draw, pairs, -2, 0), "prob_b": floats(draw, pairs)}
        x = features(draw, width, draw.dtype(FEATURE_TYPES))
        check(client, ml_graph("SVMClassifier", x, outputs=2, **model, **classifier), atol=2e-4)
        model |= {"n_supports": sum(counts), "coefficients": floats(draw, sum(counts)), "rho": [0.1]}
        x = features(draw, width)
        check(client, ml_graph("SVMRegressor", x, one_class=draw.integer(0, 1), **model), atol=2e-4)


def test_support_vector_machines_without_vectors(client):
    for draw in draws(10):
        classes, x = draw.choice([2, 3]), features(draw, 4)
        model = {
            "rho": [0.1],
            "kernel_params": [0.0, 0.0, 0.0],
            "post_transform": draw.choice(TRANSFORMS[:3]),
        }
        check(client, ml_graph("SVMRegressor", x, coefficients=floats(draw, 4), **model))
        model["coefficients"] = floats(draw, 4 * classes, draw.choice([-1, 0]))
        check(client, ml_graph("SVMClassifier", x, outputs=2, classlabels_ints=[8, 3, 5][:classes], **model))


def test_features_have_the_bits_of_onnxruntime(client):
    for draw in draws(20):
        width = draw.choice([1, 5, 33])
        x, count = features(draw, width, draw.dtype(FEATURE_TYPES)), draw.choice([1, width])
        x[..., : draw.integer(0, width)] = 0
        missing = np.where(x > 0.5, np.nan, x).astype("float32")
        replaced = {
            "replaced_value_float": draw.choice([0.0, np.nan]),
            "imputed_value_floats": floats(draw, count),
        }
        for graph in (
            ml_graph("Scaler", x, offset=floats(draw, count), scale=floats(draw, count)),
            ml_graph("Normalizer", x, norm=draw.choice(["MAX", "L1", "L2"])),
            ml_graph("Binarizer", x.astype("float32"), threshold=draw.choice([None, 0.0, 0.5])),
            ml_graph("Imputer", missing, **replaced),
            ml_graph(
                "Imputer", x.astype("int64"), replaced_value_int64=0, imputed_value_int64s=range(9, 9 + count)
            ),
            ml_graph("FeatureVectorizer", x, x, inputdimensions=[draw.integer(1, 8), width]),
            ml_graph("ArrayFeatureExtractor", x, draw.rng.integers(0, width, draw.choice([[], [3], [2, 2]]))),
        ):
            check(client, graph, rtol=0, atol=0, optimize=["all"])


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cdist(client, metric, dtype):
    for draw in draws(5):
        a, b = (draw.array([draw.choice([1, 9, 70, 300]), 6], dtype) for _ in range(2))
        check(client, single("CDist", a, b, domain="com.microsoft", metric=metric))


@pytest.mark.parametrize(
    ("kind", "attributes", "cause"),
    [
        ("Scaler", {"offset": [0.0] * 2, "scale": [1.0] * 2}, "3 features, expected 2"),
        ("LinearRegressor", {"coefficients": [1.0] * 3, "targets": 2}, "3 weights cannot be divided among 2"),
        ("LinearClassifier", {"coefficients": [1.0] * 3}, "neither classlabels_ints"),
        (
            "SVMRegressor",
            {"coefficients": [1.0], "rho": [0.0], "n_supports": 2},
            "1 coefficients for 2 vectors",
        ),
        (
            "SVMClassifier",
            {"classlabels_ints": [0, 1, 2], "vectors_per_class": [1, 1, 1], "coefficients": [1.0] * 3},
            "3 coefficients, expected 6",
        ),
    ],
)
def test_lists_that_do_not_fit_are_refused(client, kind, attributes, cause):
    assert cause in refusal(client, ml_graph(kind, np.zeros([2, 3], "float32"), **attributes))

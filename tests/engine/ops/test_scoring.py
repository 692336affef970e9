import numpy as np
import pytest

from support.draw import draws
from support.graphs import Graph, check, refusal, single

F32 = np.float32


@pytest.mark.parametrize("kind", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_losses(client, kind):
    for draw in draws(20):
        graph, shape = Graph(13), draw.shape(2, 4)
        targets = draw.rng.integers(0, shape[1], [shape[0], *shape[2:]])
        ignored = draw.choice([None, -100])
        targets.ravel()[1::3] = ignored or 0
        weights = 0.1 + np.abs(draw.array([shape[1]])) if draw.chance() else None
        inputs = draw.value(graph, shape), draw.feed(graph, targets), weights
        attributes = {"ignore_index": ignored, "reduction": draw.choice(["none", "sum", "mean"])}
        outputs = draw.integer(1, 2) if kind == "SoftmaxCrossEntropyLoss" else 1
        check(client, graph.output(*graph.nodes(kind, *inputs, outputs=outputs, **attributes)), atol=1e-3)


@pytest.mark.parametrize("opset", [11, 13])
def test_hardmax_marks_the_first_of_equals(client, opset):
    for draw in draws(15):
        graph, shape = Graph(opset), draw.shape(1, 4)
        x = draw.feed(graph, draw.array(shape).round())
        check(client, graph.output(graph.node("Hardmax", x, axis=draw.axis(len(shape)))))


def test_non_max_suppression(client):
    for draw in draws(25):
        batch, classes, count = draw.integer(1, 2), draw.integer(1, 3), draw.choice([0, 1, 9, 200, 3000])
        centres, extents = (
            draw.rng.uniform(0, 30, [batch, count, 2]),
            draw.rng.uniform(1, 4, [batch, count, 2]),
        )
        centred = draw.integer(0, 1)
        boxes = np.concatenate([centres, extents if centred else centres + draw.choice([-1, 1]) * extents], 2)
        scores = draw.array([batch, classes, count]).round(2)
        settings = np.array([draw.choice([0, 3, 2**62])]), np.array([draw.choice([0, 0.3, 0.6])], F32)
        least = np.array([0.25], F32) if draw.chance() else None
        check(
            client,
            single(
                "NonMaxSuppression", boxes.astype(F32), scores, *settings, least, center_point_box=centred
            ),
        )


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_tf_idf_vectorizer(client, mode):
    for draw in draws(12):
        pools = [np.unique(draw.rng.integers(0, 4, [6, length]), axis=0) for length in (1, 2, 3)]
        count, shortest = sum(map(len, pools)), draw.integer(1, 3)
        attributes = {
            "mode": mode,
            "pool_int64s": np.concatenate([pool.ravel() for pool in pools]).tolist(),
            "ngram_counts": [0, pools[0].size, pools[0].size + pools[1].size],
            "ngram_indexes": draw.rng.permutation(count).tolist(),
            "min_gram_length": shortest,
            "max_gram_length": draw.integer(shortest, 3),
            "max_skip_count": draw.choice([0, 2, 50]),
            "weights": draw.rng.random(count).tolist() if draw.chance() else None,
        }
        tokens = draw.rng.integers(0, 5, [3, 30][draw.integer(0, 1) :]).astype(
            draw.choice(["int32", "int64"])
        )
        check(client, single("TfIdfVectorizer", tokens, **attributes))


LOGS, BOXES = np.ones([2, 3], F32), np.ones([1, 2, 4], F32)
NGRAMS = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 2, "pool_int64s": [1, 2, 3]}


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (single("NegativeLogLikelihoodLoss", LOGS, np.array([0, 3])), "target 3 is not among the 3 classes"),
        (single("NegativeLogLikelihoodLoss", LOGS, np.array([0])), "the target has shape [1]; expected [2]"),
        (single("SoftmaxCrossEntropyLoss", LOGS, np.array([0, 1]), LOGS), "the weight has 6 elements"),
        (single("NonMaxSuppression", BOXES, BOXES), "boxes has shape [1, 2, 4]; expected [1, 4, 4]"),
        (single("NonMaxSuppression", BOXES, BOXES[..., :2], None, F32(2)), "iou_threshold is 2"),
        (
            single("TfIdfVectorizer", np.array([1]), ngram_counts=[0, 2], ngram_indexes=[0, 1], **NGRAMS),
            "divide",
        ),
        (single("TfIdfVectorizer", np.array([1]), ngram_counts=[0], ngram_indexes=[0], **NGRAMS), "shorter"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_refusals_name_their_cause(client, graph, cause):
    assert cause in refusal(client, graph)

"""Stock clients, given nothing but our URL."""

import cohere
import huggingface_hub
import numpy as np
import openai
import pytest
from langchain_openai import OpenAIEmbeddings

from support.hub_models import CLASSIFIER, EMBEDDER, RERANKER, TEXTS, assert_near, unit


def test_openai(server):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused")
    for options in {}, {"encoding_format": "float"}:
        reply = client.embeddings.create(model="embedder", input=TEXTS, **options)
        assert_near([each.embedding for each in reply.data], EMBEDDER.vectors(TEXTS))
    short = client.embeddings.create(model="embedder", input="the ferry", dimensions=4)
    assert_near([short.data[0].embedding], unit(EMBEDDER.means(["the ferry"])[:, :4]))
    assert (short.model, short.usage.prompt_tokens) == ("embedder", 4)
    assert {model.id for model in client.models.list()} == {"embedder", "reranker", "classifier"}
    assert client.models.retrieve("embedder").id == "embedder"

    with pytest.raises(openai.NotFoundError) as refusal:
        client.embeddings.create(model="text-embedding-3-small", input="a")
    assert refusal.value.code == "model_not_found"
    with pytest.raises(openai.BadRequestError, match="it is a reranker"):
        client.embeddings.create(model="reranker", input="a")
    for ids in [3, 4], [[3, 4], [5]]:
        with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
            client.embeddings.create(model="embedder", input=ids)


def test_langchain(server):
    embeddings = OpenAIEmbeddings(
        model="embedder", base_url=f"{server.url}/v1", api_key="unused", check_embedding_ctx_length=False
    )
    assert_near(embeddings.embed_documents(TEXTS), EMBEDDER.vectors(TEXTS))
    assert_near(embeddings.embed_query("the ferry"), EMBEDDER.vectors(["the ferry"])[0])


@pytest.mark.parametrize("kind", [cohere.Client, cohere.ClientV2])
def test_cohere(server, kind):
    client = kind(api_key="unused", base_url=server.url)
    scores = RERANKER.scores("the ferry", TEXTS)
    results = client.rerank(model="reranker", query="the ferry", documents=TEXTS, top_n=3).results
    assert [each.index for each in results] == list(np.argsort(-scores)[:3])
    assert_near([each.relevance_score for each in results], np.sort(scores)[:0:-1])
    with pytest.raises(cohere.BadRequestError) as refusal:
        client.rerank(model="embedder", query="a", documents=["b"])
    assert "it is an embedder" in refusal.value.body["message"]


def test_hugging_face(server):
    embedder = huggingface_hub.InferenceClient(f"{server.url}/models/embedder", token="unused")
    vectors = EMBEDDER.vectors(TEXTS)
    assert_near(embedder.feature_extraction(TEXTS[0]), vectors[:1])
    assert_near(
        embedder.feature_extraction("a", normalize=False, prompt_name="query"), EMBEDDER.means(["left: a"])
    )
    assert_near(embedder.sentence_similarity(TEXTS[0], TEXTS[1:]), vectors[1:] @ vectors[0])
    with pytest.raises(huggingface_hub.errors.HfHubHTTPError, match="forbids truncation"):
        embedder.feature_extraction(TEXTS[-1], truncate=False)

    classifier = huggingface_hub.InferenceClient(f"{server.url}/models/classifier", token="unused")
    labels = [each.label for each in classifier.text_classification("the ferry", top_k=2)]
    assert labels == [CLASSIFIER.labels[index] for index in np.argsort(-CLASSIFIER.logits("the ferry"))[:2]]

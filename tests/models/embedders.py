"""MiniLM through three libraries, used as their own docs say. Nothing here knows of inferd.

As a program: embedders.py LIBRARY. As a WSGI application: 'embedders:application("LIBRARY")'.
Both answer with the embeddings of TEXTS as JSON. $MINILM names the model's folder.
"""

import json
import os
import sys

TEXTS = [
    "The ferry left before dawn.",
    "Maps",
    "By noon the weather had turned, and the captain sought shelter.",
]


def with_fastembed(folder):
    from fastembed import TextEmbedding

    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=folder)
    return lambda: [row.tolist() for row in model.embed(TEXTS)]


def with_optimum(folder, **options):
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    model = ORTModelForFeatureExtraction.from_pretrained(folder, **options)
    tokens = AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
    return lambda: model(**tokens).last_hidden_state[:, 0].tolist()


def with_sentence_transformers(folder):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(folder, backend="onnx")
    return lambda: model.encode(TEXTS).tolist()


LIBRARIES = {
    "fastembed": with_fastembed,
    "optimum": with_optimum,
    "optimum-io-binding": lambda folder: with_optimum(folder, use_io_binding=True),
    "sentence-transformers": with_sentence_transformers,
}


def application(library):
    embed = LIBRARIES[library](os.environ["MINILM"])

    def respond(environment, start_response):
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(embed()).encode()]

    return respond


if __name__ == "__main__":
    print(json.dumps(LIBRARIES[sys.argv[1]](os.environ["MINILM"])()))

"""Writes an embedder's folder and a reranker's. Usage: seeds_hub_folder.py DIR"""

import sys
from pathlib import Path

import numpy as np

from text.folders import dense, embedder, file_bytes, scorer

SETTINGS = {
    "sentence_bert_config.json": {"max_seq_length": 9, "do_lower_case": True},
    "tokenizer_config.json": {"model_max_length": 1e30},
    "config_sentence_transformers.json": {
        "prompts": {"q": "q: "},
        "default_prompt_name": "q",
        "truncate_dim": 2,
    },
}
FOLDERS = [
    embedder({"pooling_mode": ["max", "mean"], "include_prompt": False}, "Dense", "Normalize")
    | dense(2, np.ones((3, 4), "f2"), np.ones(3, "f4")),
    embedder({"pooling_mode_cls_token": True}),
    scorer(
        "a", model_type="roberta", max_position_embeddings=9, sbert_ce_default_activation_function="Identity"
    ),
]

for number, files in enumerate(FOLDERS):
    parts = [f"\1{path}\1".encode() + file_bytes(content) for path, content in (files | SETTINGS).items()]
    Path(sys.argv[1], str(number)).write_bytes(b"".join(parts))

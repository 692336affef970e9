"""Writes a body for each text route, after the route's number. Usage: seeds_text_routes.py DIR"""

import json
import sys
from pathlib import Path

TEXTS = ["", 'é\0"\n', "\U0001f6a2"]
COMPARISON = {"source_sentence": "a", "sentences": TEXTS}
BODIES = [
    (0, {"model": "m", "input": TEXTS, "encoding_format": "base64", "dimensions": 2, "user": None}),
    (1, {"query": "q", "documents": [{"text": "a"}, *TEXTS], "top_n": 2, "return_documents": True}),
    (1, {"query": "q", "documents": TEXTS, "rank_fields": ["text"], "max_tokens_per_doc": 3}),
    (2, {"inputs": "a", "truncate": False, "truncation_direction": "Left", "normalize": False}),
    (3, {"query": "q", "texts": TEXTS, "raw_scores": True, "return_text": True}),
    (4, {"inputs": ["a", "b"]}),
    (4, {"inputs": [["a"], ["b", "c"], {"text": "d", "text_pair": "e"}], "top_k": 1}),
    (5, {"inputs": COMPARISON, "parameters": {"prompt_name": "query"}}),
    (6, {"inputs": TEXTS, "add_special_tokens": False}),
    (7, {"inputs": COMPARISON}),
    (7, {"inputs": "a", "parameters": {"function_to_apply": "none"}}),
]

for index, (route, body) in enumerate(BODIES):
    Path(sys.argv[1], str(index)).write_bytes(bytes([route]) + json.dumps(body).encode())

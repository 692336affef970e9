"""Inputs for MiniLM at any size."""

import numpy as np

from zoo import Feed


def text(batch: int, length: int) -> Feed:
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

"""Recipes for text models."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
import transformers
from onnxruntime import quantization

from zoo import MODELS
from zoo.exporters import decoder_steps, download, optimum_export, run, torch_export

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
AXES = {0: "batch", 1: "sequence"}
PROSE = """
The ferry left the harbour an hour before dawn, while the bakers were still lighting their ovens. Most
passengers slept, but an old surveyor stood at the rail and counted the lighthouses along the coast. She had
mapped these islands forty years earlier, when the only way to reach them was by fishing boat. Since then
the sand had moved, two villages had emptied, and a wind farm had risen beyond the reef. Her grandson wanted
to know why anyone would draw a map by hand when satellites do it every day. She told him that a picture
shows where things are, whereas a map says which of them matter. By noon the weather had turned, and the
captain announced that they would shelter in the next bay.
"""


def tokens(repository, batch, length, padded=False):
    """Rows of real text. With `padded`, each row is shorter than the one before."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    words = [max(1, length // (3 * row or 1)) if padded else length for row in range(batch)]
    texts = [" ".join((PROSE * 20).split()[7 * row :][:count]) for row, count in enumerate(words)]
    encoded = tokenizer(texts, max_length=length, truncation=True, padding="max_length", return_tensors="np")
    return {name: array.astype(np.int64) for name, array in encoded.items()}


def text_cases(repository, shapes=((1, 128), (1, 16), (16, 16))):
    cases = {f"{batch}x{length}": tokens(repository, batch, length) for batch, length in shapes}
    return cases | {"4x37-padded": tokens(repository, 4, 37, padded=True)}


def minilm(path):
    download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", path)
    return text_cases(MINILM)


def minilm_int8(path):
    download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", path)
    return text_cases(MINILM)


def minilm_uint8(path):
    """Unsigned weights by channel, as Optimum's preset for AVX2 writes them."""
    weight_type = quantization.QuantType.QUInt8
    quantization.quantize_dynamic(
        onnx.load(MODELS["minilm"].path), path, per_channel=True, weight_type=weight_type
    )
    return text_cases(MINILM)


def minilm_f16(path):
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(MODELS["minilm"].path))
    model.convert_float_to_float16(keep_io_types=True, use_symbolic_shape_infer=False)
    model.save_model_to_file(str(path))
    return text_cases(MINILM)


def minilm_o3(path):
    from optimum.onnxruntime import AutoOptimizationConfig, ORTOptimizer

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        shutil.copy(MODELS["minilm"].path, folder)
        transformers.AutoConfig.from_pretrained(MINILM).save_pretrained(folder)
        optimizer = ORTOptimizer.from_pretrained(folder, file_names=["model.onnx"])
        optimizer.optimize(AutoOptimizationConfig.O3(), folder)
        shutil.move(Path(folder, "model_optimized.onnx"), path)
    return text_cases(MINILM)


def minilm_o3_int8(path):
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(MODELS["minilm-o3"].path, path, per_channel=True, extra_options=options)
    return text_cases(MINILM)


def export_encoder(repository, path, **options):
    module = transformers.AutoModel.from_pretrained(repository)
    example = tokens(repository, 2, 9, padded=True)
    torch_export(module, example, AXES, ["last_hidden_state", "pooler_output"], path, **options)


def minilm_dynamo(path):
    export_encoder(MINILM, path, dynamo=True)
    return text_cases(MINILM)


def minilm_opset23(path):
    """From this opset on, the exporter writes the Attention operator."""
    export_encoder(MINILM, path, dynamo=True, opset=23)
    return text_cases(MINILM)


def bert(path):
    export_encoder("google-bert/bert-base-uncased", path)
    return text_cases("google-bert/bert-base-uncased", [(1, 128)])


def cross_encoder(path):
    optimum_export("cross-encoder/ms-marco-MiniLM-L6-v2", "text-classification", path)
    return text_cases("cross-encoder/ms-marco-MiniLM-L6-v2", [(8, 64)])


def gpt2(path):
    optimum_export("openai-community/gpt2", "text-generation-with-past", path)
    ids = tokens("openai-community/gpt2", 1, 33)["input_ids"]
    pasts = [f"past_key_values.{layer}.{kind}" for layer in range(12) for kind in ("key", "value")]

    def step(start, end, past):
        mask, positions = np.ones((1, end), np.int64), np.arange(start, end)[None]
        return {"input_ids": ids[:, start:end], "attention_mask": mask, "position_ids": positions, **past}

    first = step(0, 32, dict.fromkeys(pasts, np.zeros((1, 12, 0, 64), np.float32)))
    present = run(path, first)
    second = step(32, 33, {name: present[name.replace("past_key_values", "present")] for name in pasts})
    return {"1x1+32": second, "1x32+0": first}


def t5_encoder(path):
    optimum_export("google-t5/t5-small", "text2text-generation", path, "encoder_model")
    return text_cases("google-t5/t5-small", [(1, 128)])


def t5_decoder(path):
    optimum_export("google-t5/t5-small", "text2text-generation-with-past", path, "decoder_model_merged")
    source = tokens("google-t5/t5-small", 2, 48, padded=True)
    encoded = {
        "encoder_hidden_states": run(MODELS["t5-encoder"].path, source)["last_hidden_state"],
        "encoder_attention_mask": source["attention_mask"],
    }
    target = np.pad(source["input_ids"][:, :12], ((0, 0), (1, 0)))
    return decoder_steps(path, target, "input_ids", encoded, heads=8, head_size=64)

"""The exporters that people use, each with its default settings."""

import os
import shutil
import tempfile
from pathlib import Path

import onnxruntime


def download(repository, file, path):
    """Links to the Hugging Face cache, whose own entry is a link into blobs/."""
    from huggingface_hub import hf_hub_download

    path.symlink_to(hf_hub_download(repository, file))


def torch_export(module, feed, axes, outputs, path, dynamo=False, opset=None, **constants):
    """Exports with TorchScript or dynamo. `axes` names every input's dynamic dimensions."""
    import torch

    class Positional(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = module

        def forward(self, *tensors):
            result = self.model(**dict(zip(feed, tensors)), **constants)
            return result if torch.is_tensor(result) else tuple(result[name] for name in outputs)

    if dynamo:
        options = {"dynamic_shapes": (tuple(axes for _ in feed),), "opset_version": opset}
    else:
        dynamic = dict.fromkeys(feed, axes) | {name: {0: "batch"} for name in outputs}
        options = {"dynamic_axes": dynamic, "opset_version": opset or 17}
    example = tuple(torch.from_numpy(array) for array in feed.values())
    names = {"input_names": list(feed), "output_names": outputs}
    with torch.no_grad():
        torch.onnx.export(
            Positional().eval(), example, path, dynamo=dynamo, verbose=False, **names, **options
        )


def optimum_export(repository, task, path, part="model"):
    from optimum.exporters.onnx import main_export

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        main_export(repository, folder, task=task, do_validation=False)
        shutil.move(Path(folder, f"{part}.onnx"), path)


def run(path, feed):
    """Outputs by name from ONNX Runtime, for recipes whose inputs come from an earlier step."""
    session = onnxruntime.InferenceSession(os.fspath(path))
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feed)))


def decoder_steps(path, tokens, tokens_name, encoder_feed, heads, head_size):
    """Two calls of a merged decoder, one for each branch of its If: all but one token, then the last."""
    import numpy as np

    names = [value.name for value in onnxruntime.InferenceSession(os.fspath(path)).get_inputs()]
    pasts = [name for name in names if name.startswith("past_key_values")]
    batch, length = tokens.shape

    def step(start, end, past):
        feed = {tokens_name: tokens[:, start:end], "use_cache_branch": np.array([start > 0]), **encoder_feed}
        feed |= past | {"cache_position": np.arange(start, end)}
        return {name: np.ascontiguousarray(feed[name]) for name in names}

    first = step(0, length - 1, dict.fromkeys(pasts, np.zeros((batch, heads, 0, head_size), np.float32)))
    present = run(path, first)
    second = step(
        length - 1, length, {name: present[name.replace("past_key_values", "present")] for name in pasts}
    )
    return {f"{batch}x1+{length - 1}": second, f"{batch}x{length - 1}+0": first}

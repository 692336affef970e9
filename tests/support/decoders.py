"""A tiny decoder in the form that onnxruntime-genai's builder writes, and its loop."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

VOCABULARY = 50


class Decoder:
    def __init__(self, layers=2, heads=4, key_heads=2, size=16, window=-1, order=1, vocabulary=VOCABULARY):
        self.shape = key_heads, size
        self.caches = [f"{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]
        rng, width = np.random.default_rng(0), heads * size
        angles = np.arange(2048)[:, None] * 0.5 ** np.arange(size // 2)
        constants = {
            "one": np.array(1),
            "ones": np.array([1]),
            "table": np.float32(rng.standard_normal([vocabulary, width])),
            "cos": np.float32(np.cos(angles)),
            "sin": np.float32(np.sin(angles)),
        }
        node = helper.make_node
        nodes = [
            node("ReduceSum", ["mask", "ones"], ["sum"], keepdims=0),
            node("Sub", ["sum", "ones"], ["last64"]),
            node("Cast", ["last64"], ["last"], to=TensorProto.INT32),
            node("Shape", ["mask"], ["dims"]),
            node("Gather", ["dims", "one"], ["total64"]),
            node("Cast", ["total64"], ["total"], to=TensorProto.INT32),
            node("Gather", ["table", "ids"], ["x0"]),
        ]
        for at, layer in enumerate(range(layers)[::order]):
            weights = rng.standard_normal([width, (heads + 2 * key_heads) * size]) / np.sqrt(width)
            constants[f"w{at}"] = np.float32(weights)
            own = self.caches[2 * layer : 2 * layer + 2]
            nodes += [
                node("MatMul", [f"x{at}", f"w{at}"], [f"qkv{at}"]),
                node(
                    "GroupQueryAttention",
                    [f"qkv{at}", "", "", *(f"past.{name}" for name in own), "last", "total", "cos", "sin"],
                    [f"y{at}", *(f"present.{name}" for name in own)],
                    domain="com.microsoft",
                    num_heads=heads,
                    kv_num_heads=key_heads,
                    do_rotary=1,
                    local_window_size=window,
                ),
                node("Add", [f"x{at}", f"y{at}"], [f"x{at + 1}"]),
            ]
        port, cache = helper.make_tensor_value_info, ["batch", key_heads, None, size]
        inputs = [port(name, TensorProto.INT64, ["batch", None]) for name in ("ids", "mask")]
        inputs += [port(f"past.{name}", TensorProto.FLOAT, cache) for name in self.caches]
        self.outputs = [f"x{layers}", *(f"present.{name}" for name in self.caches)]
        outputs = [port(name, TensorProto.FLOAT, None) for name in self.outputs]
        initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
        graph = helper.make_graph(nodes, "decoder", inputs, outputs, initializers)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()

    def feed(self, ids, past=None):
        ids = np.atleast_2d(ids) % VOCABULARY
        past = past or [
            np.zeros([len(ids), self.shape[0], 0, self.shape[1]], np.float32) for _ in self.caches
        ]
        mask = np.ones([len(ids), past[0].shape[2] + ids.shape[1]], np.int64)
        return {"ids": ids, "mask": mask} | {f"past.{name}": each for name, each in zip(self.caches, past)}

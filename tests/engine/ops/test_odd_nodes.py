"""ONNX's node tests with spoiled types, shapes, values and attributes. The daemon may answer or refuse."""

import os

import ml_dtypes
import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

import inferd
from support.draw import ALL_TYPES, draws
from support.graphs import loaded
from support.node_cases import CASES

ROUNDS = int(os.environ.get("ODD_NODE_ROUNDS", "1500"))
INTEGERS = [0, 1, -1, 2, -2, 3, 7, 64, 2**31 - 1, 2**31, -(2**31), 2**40, 2**62, 2**63 - 1, -(2**63)]
WORDS = np.array(["1", "", "é b", "-2.5"], object)
REALS = [0.0, -1.0, 0.5, 1e30, -1e30, 1e-40, np.inf, -np.inf, np.nan]
TYPES = [*ALL_TYPES, ml_dtypes.int4, ml_dtypes.float8_e5m2]


def single_node_cases():
    """By operator, so that each is drawn as often as any other."""
    cases = {}
    for name, case in CASES.items():
        model = case.model()
        ports = [*model.graph.input, *model.graph.output]
        if len(model.graph.node) == 1 and all(port.type.HasField("tensor_type") for port in ports):
            cases.setdefault(model.graph.node[0].op_type, []).append(name)
    return list(cases.values())


def spoil_array(draw, array):
    form, shape = draw.integer(0, 4), list(array.shape)
    if draw.chance(0.1) or array.dtype == object:
        return np.resize(WORDS, draw.choice([shape, shape, shape[1:], [*shape, 2], [0]]))
    if form == 0:
        return array.astype(np.float64).astype(draw.choice(TYPES))
    if form == 1 and shape:
        shape[draw.axis(len(shape))] = draw.choice([0, 0, 1, 2, 19])
    elif form == 2:
        shape = draw.choice([shape[1:], shape[:-1], [1, *shape], [*shape, 2], [], [0]])
    elif array.size:
        odd = np.array(draw.choice(REALS if array.dtype.kind == "f" else INTEGERS)).astype(array.dtype)
        return np.where(draw.rng.random(shape) < 0.5, odd, array)
    return np.resize(array, shape)


def spoil_attribute(draw, attribute):
    if attribute.type == AttributeProto.INT:
        attribute.i = draw.choice(INTEGERS)
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = draw.choice(REALS)
    elif attribute.ints and draw.chance(0.8):
        attribute.ints[draw.axis(len(attribute.ints))] = draw.choice(INTEGERS)
    elif attribute.ints:
        del attribute.ints[0]


def spoil(draw, model, feeds):
    node = model.graph.node[0]
    for _ in range(draw.integer(1, 2)):
        if node.attribute and draw.chance(0.35):
            spoil_attribute(draw, draw.choice(node.attribute))
        elif node.input and draw.chance(0.1):
            node.input[draw.axis(len(node.input))] = ""
        elif feeds:
            name = draw.choice(list(feeds))
            feeds[name] = spoil_array(draw, feeds[name])
    del model.graph.input[:]
    for name, array in list(feeds.items()):
        if draw.chance(0.4):
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
        else:
            element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, element_type, None))


def test_a_spoiled_node_harms_only_its_own_request(start_daemon):
    daemon = start_daemon("--memory-limit", "512M")
    cases, answered = single_node_cases(), 0
    with daemon.client() as client, np.errstate(all="ignore"):
        for draw in draws(ROUNDS):
            name = draw.choice(draw.choice(cases))
            model, feeds = CASES[name].model(), dict(CASES[name].inputs)
            spoil(draw, model, feeds)
            try:
                with loaded(client, model) as served:
                    client.infer(served, feeds, timeout=2)
                answered += 1
            except inferd.Error as error:
                story = (
                    f"{name}: {error}\n{onnx.printer.to_text(model)[:2000]}\n{feeds}\n{daemon.log()[-3000:]}"
                )
                assert error.code not in ("unavailable", "internal"), story
    assert answered > ROUNDS // 10

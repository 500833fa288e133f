"""Runs recipes. One stream checks many steps, each as a field."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

import batchbus
from processes import streams

WEIGHTS = np.random.default_rng(0).normal(size=(3 * 8 * 8, 5)).astype("float32")


def step(name, **options):
    return {"step": name, **options}


def epoch(source, recipe, *more, **options):
    """Return each field of one epoch, in the source's order."""
    names = (*recipe, *more)
    options = {"seed": 1, "shuffle": False, "framework": "numpy", **options}
    with batchbus.load(source, recipe, 64, fields=names, **options) as loader:
        columns = zip(*loader, strict=True)
        return {name: np.concatenate(column) for name, column in zip(names, columns, strict=True)}


def fields_from(medium, **chains):
    return {name: {"from": medium, "steps": steps} for name, steps in chains.items()}


def only_stream():
    (stream,) = streams()
    return stream


def link_copies(first, count):
    for number in range(1, count):
        first.with_stem(str(number)).symlink_to(first)
    return first.parent


def write_model(path, shape=("n", 3, 8, 8), weights=WEIGHTS):
    nodes = [
        helper.make_node("Flatten", ["pixels"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["embedding"]),
        helper.make_node("ArgMax", ["embedding"], ["best"], axis=1, keepdims=0),
    ]
    outputs = [
        helper.make_tensor_value_info("embedding", onnx.TensorProto.FLOAT, None),
        helper.make_tensor_value_info("best", onnx.TensorProto.INT64, None),
    ]
    inputs = [helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, shape)]
    graph = helper.make_graph(
        nodes, "g", inputs, outputs, [numpy_helper.from_array(weights, "weights")]
    )
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return path

"""Graphs of any number of nodes, in the shapes that could make a pass or the planner quadratic. All take x[N, 4]."""

import numpy as np
from support.flow_models import branch
from support.onnx_writer import Graph

SHAPES = {}


def shape(build):
    def write(n_nodes):
        graph = Graph()
        for output in build(graph, graph.input("x", np.float32, ["N", 4]), n_nodes):
            graph.output(output)
        return graph.to_bytes()

    SHAPES[build.__name__.replace("_", " ")] = write
    return write


@shape
def layers(graph, x, n_nodes):
    for _ in range(n_nodes // 4):
        dense = graph.node("Add", graph.node("MatMul", x, np.eye(4, dtype=np.float32)), np.ones(4, np.float32))
        x = graph.node("Add", graph.node("Relu", dense), x)
    return [x]


@shape
def convolutions(graph, x, n_nodes):
    x = graph.node("Reshape", x, np.array([-1, 4, 1, 1]))
    for _ in range(n_nodes // 2):
        x = graph.node("Relu", graph.node("Conv", x, np.ones((4, 4, 3, 3), np.float32), pads=[1] * 4))
    return [x]


@shape
def all_alive_at_once(graph, x, n_nodes):
    """The sum of x + i, for i below half their number."""
    terms = [graph.node("Add", x, np.float32(index)) for index in range(n_nodes // 2)]
    return [graph.node("Sum", *terms, outputs="y")]


@shape
def nested_concats(graph, x, n_nodes):
    """-x, however many empty tensors join it."""
    nothing = graph.constant(np.zeros((0, 4), np.float32))
    x = graph.node("Neg", x)
    for _ in range(n_nodes):
        x = graph.node("Concat", x, nothing, axis=0)
    return [graph.node("Identity", x, outputs="y")]


@shape
def one_wide_concat(graph, x, n_nodes):
    return [graph.node("Concat", *(graph.node("Add", x, np.float32(index)) for index in range(n_nodes)), axis=1)]


@shape
def outputs(graph, x, n_nodes):
    return [graph.node("Add", x, np.float32(index)) for index in range(n_nodes)]


@shape
def views_and_transposes(graph, x, n_nodes):
    for _ in range(n_nodes // 4):
        x = graph.node("Transpose", graph.node("Identity", graph.node("Reshape", x, graph.node("Shape", x))))
    return [x]


@shape
def folded_constants(graph, x, n_nodes):
    total = graph.constant(np.zeros(4, np.float32))
    for _ in range(n_nodes):
        total = graph.node("Add", total, np.float32(1))
    return [graph.node("Add", x, total)]


@shape
def branches(graph, x, n_nodes):
    is_positive = graph.node("Greater", graph.node("ReduceMin", x, keepdims=0), np.float32(0))
    for _ in range(n_nodes // 12):
        x = graph.node("If", is_positive, then_branch=branch("Neg", x), else_branch=branch("Abs", x))
    return [x]

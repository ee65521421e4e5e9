"""Small models of both formats with control flow, which is where loading and running allocate the most."""

import numpy as np
from support.onnx_writer import Graph
from support.tflite_writer import Model, Tensor, ints


def branch(op_type, *inputs):
    graph = Graph()
    graph.output(graph.node(op_type, *inputs, outputs="result"))
    return graph


def onnx_flow():
    """A function and an If within a Loop, and then a size that depends on the results."""
    twice = Graph()
    twice.node("Add", "a", "a", outputs="b")
    body = Graph()
    for name in ("i", "goes_on", "state"):
        body.input(name, None, None)
    is_first = body.node("Equal", "i", body.constant(np.int64(0), "zero"), outputs="is_first")
    branches = {"then_branch": branch("MatMul", "state", "weights"), "else_branch": branch("Neg", "state")}
    body.node("Twice", body.node("If", is_first, outputs="chosen", **branches), outputs="next", domain="local")
    for name in ("goes_on", "next", "chosen"):
        body.output(name)

    graph = Graph()
    graph.opsets["local"] = 1
    graph.function("Twice", twice, ["a"], ["b"])
    graph.constant(np.eye(4, dtype=np.float32), "weights")
    graph.node("Loop", np.int64(3), None, graph.input("x", np.float32, ["N", 4]), outputs=["last", "all"], body=body)
    graph.output(graph.node("NonZero", "last", outputs="y"))
    graph.output("all")
    return graph.to_bytes()


def tflite_flow():
    """Multiplies by the weights until a count reaches 2."""
    x, model = np.ones((1, 3), np.float32), Model()
    condition, body = Model(model), Model(model)
    count, _ = condition.input(ints(0)), condition.input(x)
    condition = condition.finish(condition.add("LESS", [count, ints(2)], Tensor(np.array(True))))
    count, state = body.input(ints(0)), body.input(x)
    state = body.add("FULLY_CONNECTED", [state, np.eye(3, dtype=np.float32), None], Tensor(x))
    body = body.finish(body.add("ADD", [count, ints(1)], Tensor(ints(0))), state)
    results = [Tensor(ints(0)), Tensor(x)]
    return model.serialize(*model.add("WHILE", [ints(0), model.input(x)], results, condition=condition, body=body))

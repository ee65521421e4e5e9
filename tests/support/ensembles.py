"""Writes the config.pbtxt of ensembles, and a few models for their steps."""

import numpy as np
from support.onnx_writer import Graph
from support.repository import put

ROWS = ("FP32", [-1, 4])


def step(model, inputs, outputs, version=-1):
    """A tensor's name stands for {"x": name} among the inputs, and {"y": name} among the outputs."""
    inputs = {"x": inputs} if isinstance(inputs, str) else inputs
    outputs = {"y": outputs} if isinstance(outputs, str) else outputs
    links = [
        f'{field} {{ key: "{port}" value: "{tensor}" }}'
        for field, tensors in (("input_map", inputs), ("output_map", outputs))
        for port, tensor in tensors.items()
    ]
    return f'{{ model_name: "{model}" model_version: {version} {" ".join(links)} }}'


def chain(*models):
    """The steps from x through each model to y."""
    names = ["x", *(f"t{i}" for i in range(1, len(models))), "y"]
    return [step(model, names[i], names[i + 1]) for i, model in enumerate(models)]


def ports(side, forms):
    """A form is a type, dims, and perhaps more fields as text. Bare names have the form ROWS."""
    forms = forms if isinstance(forms, dict) else dict.fromkeys(forms, ROWS)
    return "".join(
        f'{side} {{ name: "{name}" data_type: TYPE_{dtype} dims: {dims} {" ".join(more)} }}\n'
        for name, (dtype, dims, *more) in forms.items()
    )


def ensemble_config(steps, inputs="x", outputs="y", max_batch_size=0):
    """The first step is on line 3."""
    head = f'platform: "ensemble" max_batch_size: {max_batch_size}\nensemble_scheduling {{ step [\n'
    return head + ",\n".join(steps) + "\n] }\n" + ports("input", inputs) + ports("output", outputs)


def put_ensemble(repository, name, *arguments, **options):
    (repository / name / "1").mkdir(parents=True, exist_ok=True)
    put(repository / name / "config.pbtxt", ensemble_config(*arguments, **options))


def pair_model():
    """sum = a + b, difference = a - b"""
    graph = Graph()
    a, b = (graph.input(name, np.float32, ["N", 4]) for name in "ab")
    graph.output(graph.node("Add", a, b, outputs="sum"))
    graph.output(graph.node("Sub", a, b, outputs="difference"))
    return graph.to_bytes()

from support.ensembles import ROWS, chain, ensemble_config, step

FORK = [
    step("pair", {"a": "t", "b": "z"}, {"sum": "y", "difference": "u"}),
    step("double", "x", "t"),
    step("double", "w", "z"),
]


def seeds():
    yield ensemble_config(chain("double", "double"))
    yield ensemble_config(FORK, {"x": ROWS, "w": (*ROWS, "optional: true")}, "xyuz")
    square = ("FP32", [2, 2], "reshape { shape: [4] }")
    yield ensemble_config(chain("double"), {"x": square}, {"y": square}, max_batch_size=2)
    yield ensemble_config(chain("double"), {"x": ("FP32", [4])}, {"y": ("FP32", [4])})
    yield ensemble_config(chain("photo"), {"x": ("FP32", [-1, 3, 8, 8])}, {"y": ("FP32", [-1, 3])})
    yield ensemble_config(chain("double", "found"), outputs={"y": ("INT64", [2, -1])})
    yield ensemble_config([step("double", "a", "y"), step("double", "y", "a")])

"""Usage: prepare.py FOLDER NAME

Write the folder in which the fuzz target NAME runs: models/ to serve, and seeds/ to start from.
The seeds are what seeds() yields in seeds/NAME.py, and the earlier findings in inputs/NAME/.
"""

import hashlib
import runpy
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from support.ensembles import pair_model  # noqa: E402
from support.onnx_writer import Graph  # noqa: E402
from support.serving import one_node_model, scaling_model  # noqa: E402
from support.vision import colour_model  # noqa: E402

NAMES = sorted(path.stem.removeprefix("fuzz_") for path in HERE.glob("fuzz_*.c"))


def tokens_model():
    graph = Graph()
    ids, mask = (graph.input(name, np.int64, ["N", "T"]) for name in ("input_ids", "attention_mask"))
    graph.output(graph.node("Gather", np.eye(4, dtype=np.float32), graph.node("Mul", ids, mask), outputs="y"))
    return graph.to_bytes()


def models():
    return {
        "colours": colour_model(),
        "double": scaling_model(2),
        "found": one_node_model("NonZero"),
        "pair": pair_model(),
        "photo": one_node_model("ReduceMean", shape=("N", 3, 8, 8), axes=[2, 3], keepdims=0),
        "tokens": tokens_model(),
    }


def prepare(folder, name):
    """Return the seeds' paths."""
    for part in ("models", "seeds"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for model, content in models().items():
        (folder / f"models/{model}.onnx").write_bytes(content)
    seeds = [path.read_bytes() for path in sorted(HERE.glob(f"inputs/{name}/*"))]
    if (writer := HERE / f"seeds/{name}.py").exists():
        seeds += [seed.encode() if isinstance(seed, str) else seed for seed in runpy.run_path(writer)["seeds"]()]
    files = {folder / "seeds" / hashlib.sha1(seed).hexdigest(): seed for seed in seeds}
    for path, seed in files.items():
        path.write_bytes(seed)
    return list(files)


if __name__ == "__main__":
    prepare(Path(sys.argv[1]), sys.argv[2])

"""Write one of the files that the library's C tests use. The file's stem says which."""

import sys
from pathlib import Path

from support.serving import endless_model, scaling_model
from support.vision import colour_model, swatch

path = Path(sys.argv[1])
models = {"swatches": colour_model(), "double": scaling_model(2), "endless": endless_model()}
path.write_bytes({**models, "teal": swatch((10, 200, 150))}[path.stem])

import io

import numpy as np


def seeds():
    block = np.arange(24).reshape(2, 3, 4)
    arrays = [block.astype(dtype) for dtype in ("<f4", ">i8", "?", "u1", "<f2", "<c8", "S3")]
    for index, array in enumerate([*arrays, np.asfortranarray(block), np.array(1.5), np.zeros((0, 3))]):
        file = io.BytesIO()
        np.lib.format.write_array(file, array, (1 + index % 3, 0))
        yield file.getvalue()

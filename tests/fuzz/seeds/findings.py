import numpy as np


def seeds():
    rng = np.random.default_rng(0)
    for head in range(12):
        for odd in (0, 1, np.nan, np.inf):
            numbers = rng.random(1 + 6 * 8, np.float32)
            numbers[6::6] = numbers[33:41] = 1  # the classes, as YOLOv10 and SSD have them
            numbers[:2] = 8, odd
            yield bytes([head]) + numbers.tobytes()

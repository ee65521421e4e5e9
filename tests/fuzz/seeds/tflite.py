from support.random_tflite import random_tflite


def seeds():
    yield from (random_tflite(seed)[0] for seed in range(30))

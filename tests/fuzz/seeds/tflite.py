from support.flow_models import tflite_flow
from support.random_tflite import random_tflite


def seeds():
    yield tflite_flow()
    yield from (random_tflite(seed)[0] for seed in range(30))

import json

IMAGE = 'input [ { name: "x" data_type: TYPE_FP32 format: FORMAT_NCHW dims: [ 3, 8, 8 ] } ]\n'
ENSEMBLE = """platform: "ensemble" max_batch_size: 2
input { name: "in" data_type: TYPE_UINT8 dims: [-1, 6] reshape { shape: [-1, 2, 3] } optional: true }
output { name: "out" data_type: TYPE_FP32 dims: 1 }
ensemble_scheduling { step [ { model_name: "a" model_version: -1
  input_map { key: "x" value: "in" } output_map { key: "y" value: "out" } } ] }"""


def seeds():
    yield ENSEMBLE
    yield f"name: 'm' backend: 'onnx' \"runtime\" # a comment\r\nmax_batch_size: 0x8; {IMAGE}".encode("utf-16")
    yield r"output < name: '\171' dims: [-1, 1, 3], reshape: { shape: [-1, 3] } label_filename: 'p\x68\u006fto' >"
    for setting in (
        "model_warmup { batch_size: 2 count: 3 inputs { key: 'x' value { dims: [3, 8, 8] random_data: true } } }",
        "model_warmup { inputs { key: 'x' value { dims: [3, 8, 8] input_data_file: 'x.raw' } } }",
        "dynamic_batching { preferred_batch_size: [4, 2] max_queue_delay_microseconds: 100 priority_levels: 2"
        " default_priority_level: 1 priority_queue_policy { key: 2 value { timeout_action: DELAY } }"
        " default_queue_policy { max_queue_size: 3 default_timeout_microseconds: 9 allow_timeout_override: t } }",
        "instance_group [ { kind: KIND_GPU count: 2 gpus: [0] }, { kind: KIND_CPU } ] optimization { a { b: 1.5f } }",
        "version_policy { specific { versions: [1, 3] } } default_model_filename: 'net.onnx'",
        "sequence_batching { }",
    ):
        yield f"max_batch_size: 8 {IMAGE}{setting}"
    sample = {"batchSize": "1", "inputs": {"x": {"dims": [3, 8.0, "8"], "zero_data": True}}}
    yield json.dumps({"max_batch_size": 2, "model_warmup": [sample], "parameters": {"a": {}}, "runtime": None})

import json


def seeds():
    photo = {"b64": "AAEC/+-_\nAA=="}
    for x in [1.5, [], [[], []], [[0.25, float("nan"), -1e30]] * 40, [[[-float("inf")]]], photo, [[photo, photo]]]:
        yield json.dumps({"inputs": x, "signature_name": "serving_default"})
        yield json.dumps({"other": [{"a": '"]'}], "instances": [x, x]}, indent=1)
        yield json.dumps({"inputs": {"y": [[2**63 - 1], [0]], "alias": x, "z": True, "é": None}})
        yield json.dumps({"instances": [{"x": x, "y": -7, "z": [True, False]}] * 2, "inputs": None})
    yield b'\xef\xbb\xbf{"instances": [{"\\u0078": {"b64": "\\u002B\\/A\\u003d"}}]}'

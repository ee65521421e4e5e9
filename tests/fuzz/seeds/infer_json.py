import numpy as np
from support.daemon import DTYPES, HEADER_LENGTH, encode_request


def seeds():
    for dtype in DTYPES.values():
        inputs = {"x": (np.arange(6).reshape(2, 3) * 19.25).astype(dtype)}
        yield encode_request(inputs, binary=False)[0]
        body, headers = encode_request(inputs, id="a", outputs=[{"name": "y", "parameters": {"binary_data": False}}])
        cut = int(headers[HEADER_LENGTH])
        yield body[:cut] + b"\0" + body[cut:]
    for datatype, data in [
        ("FP32", '[[NaN, "-Infinity"], [1e-45, -3.4028235E+38]]'),
        ("FP64", "[0.1234567890123456789012, 4.9e-324, 1.7976931348623157e308, -0]"),
        ("BF16", "[1, 0.5, 3e38, Infinity]"),
        ("INT64", "[[[-9223372036854775808], [1e3]], [[2.0], [9223372036854775807]]]"),
        ("BYTES", '["", "a\\u00e9\\n", "\\ud83d\\ude00", "b"]'),
        ("BYTES", '[[{"b64": "AAEC"}, { "b64" : "\\/w==" }], ["]}", {"b64": ""}]]'),
    ]:
        yield (
            f'{{"inputs": [{{"data": {data}, "name": "\\u00e9", "shape": [2, 2], "datatype": "{datatype}"}}],'
            '"parameters": {"timeout": 5, "priority": 1},'
            '"outputs": [{"name": "y", "parameters": {"classification": 2}}]}'
        )
    entry = '{"inputs": [{"name": "x", "shape": [2], "datatype": "BYTES", "parameters": {%s}}]}'
    yield entry % '"binary_data_size": 11' + "\0" + "\1\0\0\0a\2\0\0\0bc"
    yield entry % '"shared_memory_region": "r", "shared_memory_byte_size": 8, "shared_memory_offset": 1'

"""What OpenAPI cannot tell schemathesis."""

import re

import schemathesis

HEADER = "Inference-Header-Content-Length"
LONG_WAIT_US = 10**8


@schemathesis.hook
def before_call(_context, case, _options):
    if case.media_type != "application/json":
        return
    # Under a length of 0 any bytes are a tensor, so faulty JSON is rightly accepted.
    if re.fullmatch("0+", str((case.headers or {}).get(HEADER))):
        del case.headers[HEADER]
    # A request that will wait only a microsecond rightly gets 504, now and then.
    match case.body:
        case {"parameters": {"timeout": timeout}} if (
            type(timeout) in (int, float) and timeout >= 1 and timeout % 1 == 0
        ):
            case.body["parameters"]["timeout"] += LONG_WAIT_US

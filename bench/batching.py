#!/usr/bin/env python3
"""Send one-row requests from many clients, with merging on and off in alternating rounds.

Every answer is compared with the one that the same request gets alone. Needs numpy.
"""

from __future__ import annotations

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from served import Client, Request, command_line, encode, model_file, serve

Exchange = tuple[Request, bytes]  # a request, and its reply when alone


def repeat(port: int, exchange: Exchange, until: float) -> tuple[int, int]:
    """Return the number of answers, and of those that differ in any byte."""
    client, (request, alone) = Client(port), exchange
    answers = different = 0
    while time.monotonic() < until:
        different += client.call("/infer", request)[0] != alone
        answers += 1
    return answers, different


def load(client: Client, exchanges: list[Exchange], seconds: float) -> tuple[float, int]:
    start = time.monotonic()
    with ThreadPoolExecutor(len(exchanges)) as threads:
        counts = list(threads.map(lambda exchange: repeat(client.port, exchange, start + seconds), exchanges))
    return sum(count[0] for count in counts) / (time.monotonic() - start), sum(count[1] for count in counts)


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="model files, or model folders of a repository")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each round")
    arguments = parser.parse_args()

    print("| Model | Apart, requests/s | Merging, requests/s | Rows per run | Answers that differ |")
    print("|---|---|---|---|---|")
    all_agree = True
    for path in arguments.models:
        with (
            serve(arguments.inferd, model_file(path), ["--max-batch-rows", "1"]) as apart,
            serve(arguments.inferd, model_file(path)) as merging,
        ):
            requests = [encode(apart.random_inputs(seed)) for seed in range(arguments.clients)]
            exchanges = [(request, apart.call("/infer", request)[0]) for request in requests]
            results = [
                load(client, exchanges, arguments.seconds)
                for _ in range(arguments.rounds)
                for client in (apart, merging)
            ]
            stats = merging.stats()
        rates = " | ".join(f"{max(rate for rate, _ in results[side::2]):.0f}" for side in (0, 1))
        different = sum(count for _, count in results)
        print(f"| {path.stem} | {rates} | {stats['inference_count'] / stats['execution_count']:.1f} | {different} |")
        all_agree &= different == 0
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())

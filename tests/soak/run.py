"""Run scenarios against the inferd that $INFERD names, and print each measured figure beside its bound."""

import argparse
import contextlib
import importlib
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

HERE = Path(__file__).resolve().parent
VERDICTS = {0: "passed", 77: "skipped"}
LEAST_LIMIT_S = 120  # starting daemons and loading models do not shrink with the scale


def play(frame, function, scale):
    os.setpgid(0, 0)
    soak = frame.Soak(scale)
    try:
        function(soak)
    except frame.Skipped as reason:
        print(f"  {reason}")
        sys.exit(77)
    except Exception:
        traceback.print_exc(file=sys.stdout)
        sys.exit(1)
    sys.exit(0 if soak.verdicts and all(soak.verdicts) else 1)


def run(frame, function, scale):
    """In a process group of its own, so that nothing that it started outlives it."""
    limit_s = max(function.limit_s * scale, LEAST_LIMIT_S)
    child = multiprocessing.get_context("fork").Process(target=play, args=(frame, function, scale))
    child.start()
    try:
        child.join(limit_s)
        if child.is_alive():
            print(f"  it had not ended after {limit_s:.0f} s")
        return VERDICTS.get(child.exitcode, "failed")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", default="soak/soak_*.py", help="the scenarios' files under tests/ [%(default)s]")
    parser.add_argument(
        "words", nargs="*", metavar="WORD", help="run only scenarios with it in their or their file's name"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies durations and counts; 0.01 takes seconds")
    parser.add_argument("--list", action="store_true", help="name the scenarios, and run none")
    arguments = parser.parse_args()
    if not 0 < arguments.scale < 1000:
        parser.error("--scale must be above 0 and below 1000")

    sys.path[0] = str(HERE.parent)
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    frame = importlib.import_module("soak.frame")
    for path in sorted(HERE.parent.glob(arguments.files)):
        importlib.import_module(f"{path.parent.name}.{path.stem}")
    places = {name: f"{function.__module__.split('.')[-1]}.{name}" for name, function in frame.SCENARIOS.items()}
    for word in arguments.words:
        if not any(word in place for place in places.values()):
            parser.error(f"no scenario has '{word}' in its name; --list names them")

    counts = Counter()
    for name, function in frame.SCENARIOS.items():
        if arguments.words and not any(word in places[name] for word in arguments.words):
            continue
        print(f"{name}: {(function.__doc__ or '').strip()}".splitlines()[0])
        if not arguments.list:
            start = time.monotonic()
            verdict = run(frame, function, arguments.scale)
            counts[verdict] += 1
            print(f"  {verdict if verdict != 'failed' else 'FAILED'} after {time.monotonic() - start:.0f} s\n")
    if not arguments.list:
        skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
        print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())

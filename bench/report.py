#!/usr/bin/env python3
"""Measure all the figures of docs/performance.md, print them as Markdown, and draw its chart.

Needs the packages of bench/requirements.txt, wrk, and a full build. It takes about a quarter of an hour,
on a machine that has nothing else to do. A part whose models are not given is left out.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

from peers import RUNTIMES
from race import Race, cpu_name, run_race
from served import command_line
from serving import print_serving
from start import print_start
from topk import print_topk

RIVALS = [RUNTIMES["onnxruntime"], RUNTIMES["openvino"]]
COLUMNS = [*RIVALS, RUNTIMES["ncnn"]]


def heading(title: str) -> None:
    print(f"\n## {title}\n", flush=True)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_head(*titles: object) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def speed_ups(race: Race) -> str:
    rivals = [*RIVALS, RUNTIMES["litert"]]
    return f"{race.speed_up(rivals):.2f} ({race.speed_up(rivals, statistics.median):.2f})"


def race_classifiers(arguments: argparse.Namespace) -> list[Race | None]:
    heading("Classifiers and BERT")
    print_head("Model", "Threads", *COLUMNS, "inferd", "Speed-up", "HTTP adds")
    races = []
    for path in arguments.models:
        for threads in arguments.threads:
            race = run_race(arguments.inferd, path, threads, rounds=arguments.rounds, also=COLUMNS[1:])
            races.append(race)
            if race:
                theirs = [f"{min(race.peers[each]):.3g}" if each in race.peers else "" for each in COLUMNS]
                added = statistics.median(trip - ours for trip, ours in zip(race.trips, race.ours, strict=True))
                print_row(race.model, threads, *theirs, f"{min(race.ours):.3g}", speed_ups(race), f"{added:.2f}")
    return races


def race_published(arguments: argparse.Namespace) -> list[Race | None]:
    heading("Published models")
    print_head("Model", "Peer", "Its time", "inferd", "Speed-up")
    races = []
    for path in arguments.published:
        race = run_race(arguments.inferd, path, 1, rounds=max(arguments.rounds // 2, 1))
        races.append(race)
        if race:
            ((runtime, times),) = race.peers.items()
            print_row(race.model, runtime.title, f"{min(times):.3g}", f"{min(race.ours):.3g}", speed_ups(race))
    return races


def draw_chart(races: list[Race], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "inferd", "font.size": 10})
    models = list(dict.fromkeys(race.model for race in races))
    counts = sorted({race.threads for race in races})
    figure = Figure(figsize=(7.5, 1.2 + 0.42 * len(models)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(counts)
    for index, threads in enumerate(counts):
        own = [race for race in races if race.threads == threads]
        places = [models.index(race.model) + (index + 0.5) * height - 0.4 for race in own]
        label = f"{threads} thread{'s' * (threads > 1)}"
        bars = axes.barh(places, [race.speed_up(RIVALS) for race in own], height, label=label)
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(models)), models)
    axes.invert_yaxis()
    axes.set_xlabel("Speed over the better of ONNX Runtime and OpenVINO, at batch 1")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def run_program(arguments: argparse.Namespace, name: str) -> None:
    subprocess.run([arguments.inferd.parent / "bench" / name], check=True)
    print(flush=True)


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--models", nargs="+", type=Path, default=[], help="ONNX models, to race all peers on")
    parser.add_argument("--published", nargs="+", type=Path, default=[], help="models to race their own runtime on")
    parser.add_argument("--serve", type=Path, help="the image classifier to load with clients")
    parser.add_argument("--start", type=Path, help="the ONNX model to time a start with")
    parser.add_argument("--triton-python", type=Path, help="a Python that has nvidia-pytriton and onnxruntime")
    parser.add_argument("--chart", type=Path, help="where to draw the speed-ups")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=12)
    arguments = parser.parse_args()

    print(f"{cpu_name()}. Times are the best, in ms. Speed-ups are of best times, and of medians in brackets.")
    classifiers = race_classifiers(arguments) if arguments.models else []
    if arguments.chart and any(classifiers):
        draw_chart([race for race in classifiers if race], arguments.chart)
    published = race_published(arguments) if arguments.published else []
    heading("Operators and JSON")
    run_program(arguments, "layout_speed")
    run_program(arguments, "json_speed")
    print_topk(arguments.inferd, arguments.threads, rounds=3)
    if arguments.serve:
        heading("Serving")
        print_serving(arguments.inferd, arguments.serve, arguments.triton_python, rounds=3)
    if arguments.start:
        heading("Start and size")
        print_start(arguments.inferd, arguments.start, rounds=5)
    return 0 if all(classifiers + published) else 1


if __name__ == "__main__":
    sys.exit(main())

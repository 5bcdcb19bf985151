#!/usr/bin/env python3
"""Time cruller's overheads beside those of OpenCL peers, and print them as a Markdown table.

The programs take turns for some rounds. A figure is the middle of the rounds' medians, in
microseconds, and the last column is cruller's time over the faster peer's.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from side_by_side import RUNNER, own_runtime

# OpenCL has no row of its own for these, so each is set against the way to do the same there.
STAND_INS = {"replayed_launch": "chained_launch_with_events", "scalar_read_await": "scalar_read"}


def medians(command: list[str], preload: Path | None) -> dict[str, float]:
    with tempfile.NamedTemporaryFile("r") as report:
        extra = {"LD_PRELOAD": str(preload)} if preload else {}
        command = [*command, "--json", report.name]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | extra)
        return {row: times["median_us"] for row, times in json.load(report).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", required=True)
    parser.add_argument("--cruller", default="target/release/cruller")
    parser.add_argument("--peer", action="append", required=True, metavar="NAME=ICD")
    parser.add_argument("--rounds", type=int, default=3)
    cli = parser.parse_args()
    programs = {
        name: ([*RUNNER, "overheads", "--icd", icd], own_runtime(icd))
        for name, icd in (text.split("=", 1) for text in cli.peer)
    }
    programs["cruller"] = ([cli.cruller, "overheads", "--device", cli.device], None)
    rounds = []
    for number in range(cli.rounds):
        print(f"round {number + 1} of {cli.rounds}", file=sys.stderr)
        rounds.append({name: medians(*program) for name, program in programs.items()})

    def middle(name: str, row: str) -> float | None:
        times = [each[name].get(row, each[name].get(STAND_INS.get(row))) for each in rounds]
        return None if None in times else statistics.median(times)

    print(f"| Operation | {' | '.join(programs)} | Ratio |")
    print("|---|" + "--:|" * (len(programs) + 1))
    for row in rounds[0]["cruller"]:
        *theirs, ours = times = [middle(name, row) for name in programs]
        best = min((time for time in theirs if time), default=None)
        cells = " | ".join(f"{time:,.2f}" if time else "" for time in times)
        print(f"| {row} | {cells} | {f'{ours / best:.2f}' if best else ''} |")


if __name__ == "__main__":
    main()

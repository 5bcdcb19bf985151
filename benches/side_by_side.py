#!/usr/bin/env python3
"""Time cruller beside OpenCL peers in one run, and check that their outputs agree.

Prints a Markdown table of least times, and the geometric mean of the speed-ups over the faster
peer on each workload. "Build" is the first peer's time from source to first result over ours. The
outputs compared are those of the variants that were timed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from chart import bar_chart

RUNNER = [sys.executable, str(Path(__file__).with_name("run_opencl.py"))]

Results = dict[str, dict[str, float]]

# Further runs of cruller, each with its arguments and its CRULLER_DEBUG switches.
EXTRAS = {
    "untuned": ([], "untuned"),
    "bundle": (["--bundled"], ""),
    "profiled": (["--bundled", "--profiles", "{profiles}"], ""),
    "generic": ([], "generic"),
    "unchecked": (["--unchecked"], ""),
}


def measure(command: list[str], folder: Path, environment: dict[str, str]) -> Results:
    """Run a benchmark that dumps to `folder`, and return each workload's figures."""
    report = folder.with_suffix(".json")
    subprocess.run(
        [*command, "--json", str(report), "--dump", str(folder)],
        check=True,
        stdout=sys.stderr,
        env=os.environ | environment,
    )
    return json.loads(report.read_text())["workloads"]


def own_runtime(icd: str) -> Path | None:
    """The C++ library of a conda prefix, which Intel's run time needs in place of the system's."""
    libraries = (folder / "lib/libstdc++.so.6" for folder in Path(icd).parents[3:4])
    return next((library for library in libraries if library.exists()), None)


def speed_ups(ours: Results, peers: dict[str, Results], figure: str = "min_ms") -> dict[str, float]:
    return {name: min(peer[name][figure] for peer in peers.values()) / own[figure] for name, own in ours.items()}


def print_table(ours: Results, peers: dict[str, Results], extras: dict[str, Results]) -> None:
    timed = peers | {"cruller": ours}
    ratios = {"Speed-up": speed_ups(ours, peers)}
    ratios |= {name.capitalize(): speed_ups(results, peers) for name, results in extras.items()}
    ratios["Build"] = speed_ups(ours, dict([next(iter(peers.items()))]), "build_ms")
    print(f"| Workload | {' | '.join([*timed, *ratios])} |")
    print("|---|" + "--:|" * (len(timed) + len(ratios)))
    for name in ours:
        times = [f"{results[name]['min_ms']:.3f}" for results in timed.values()]
        print(f"| {name} | {' | '.join(times + [f'{column[name]:.2f}x' for column in ratios.values()])} |")
    means = [f"{statistics.geometric_mean(column.values()):.2f}x" for column in ratios.values()]
    print(f"| geometric mean |{' |' * len(timed)} {' | '.join(means)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("size")
    parser.add_argument("--device", required=True)
    parser.add_argument("--cruller", default="target/release/cruller")
    parser.add_argument("--peer", action="append", required=True, metavar="NAME=ICD")
    parser.add_argument("--also", nargs="+", default=[], choices=EXTRAS, help="time cruller these ways too")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the speed-ups in this file")
    parser.add_argument("--seconds", default="1", help="the time limit for a workload's timed launches")
    cli = parser.parse_args()
    case, limit = [cli.manifest, cli.size], ["--seconds", cli.seconds]
    with tempfile.TemporaryDirectory() as name:
        scratch, peers = Path(name), {}
        for number, (peer, icd) in enumerate(text.split("=", 1) for text in cli.peer):
            command, runtime = [*RUNNER, "run", *case, *limit, "--icd", icd], own_runtime(icd)
            peers[peer] = measure(command, scratch / f"peer{number}", {"LD_PRELOAD": str(runtime)} if runtime else {})
        command, extras = [cli.cruller, "bench", *case, *limit, "--device", cli.device, "--dump-last"], {}
        profiles = str(scratch / "profiles")
        ours = measure([*command, "--save-profiles", profiles], scratch / "ours", {})
        for extra in cli.also:
            arguments, switches = EXTRAS[extra]
            arguments = [word.format(profiles=profiles) for word in arguments]
            extras[extra] = measure(command + arguments, scratch / extra, {"CRULLER_DEBUG": switches})
        print_table(ours, peers, extras)
        if cli.chart:
            cli.chart.write_text(bar_chart(speed_ups(ours, peers), f"Speed-up on {cli.device} over {' or '.join(peers)}"))
        sys.stdout.flush()
        compare = [*RUNNER, "compare", *case, str(scratch / "peer0")]
        return max(subprocess.run([*compare, str(scratch / run)], stdout=sys.stderr).returncode for run in ["ours", *extras])


if __name__ == "__main__":
    sys.exit(main())

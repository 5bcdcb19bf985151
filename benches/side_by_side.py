#!/usr/bin/env python3
"""Time cruller beside OpenCL peers in one run, and check that their outputs agree.

Prints a Markdown table of least times, and the geometric mean of the speed-ups over the faster
peer on each workload. The outputs compared are those of the variant that was timed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RUNNER = [sys.executable, str(Path(__file__).with_name("run_opencl.py"))]


def least_times(command: list[str], folder: Path, preload: Path | None = None) -> dict[str, float]:
    """Run a benchmark that dumps to `folder`, and return each workload's least time in ms."""
    report = folder.with_suffix(".json")
    extra = {"LD_PRELOAD": str(preload)} if preload else {}
    subprocess.run(
        [*command, "--json", str(report), "--dump", str(folder)],
        check=True,
        stdout=sys.stderr,
        env=os.environ | extra,
    )
    results = json.loads(report.read_text())["workloads"]
    return {name: result["min_ms"] for name, result in results.items()}


def own_runtime(icd: str) -> Path | None:
    """The C++ library of a conda prefix, which Intel's run time needs in place of the system's."""
    libraries = (folder / "lib/libstdc++.so.6" for folder in Path(icd).parents[3:4])
    return next((library for library in libraries if library.exists()), None)


def print_table(ours: dict[str, float], peers: dict[str, dict[str, float]]) -> None:
    print(f"| Workload | {' | '.join(peers)} | cruller | Speed-up |")
    print("|---|" + "--:|" * (len(peers) + 2))
    speed_ups = []
    for name, time in ours.items():
        theirs = [times[name] for times in peers.values()]
        speed_ups.append(min(theirs) / time)
        cells = " | ".join(f"{each:.3f}" for each in [*theirs, time])
        print(f"| {name} | {cells} | {speed_ups[-1]:.2f}x |")
    print(f"| geometric mean |{' |' * (len(peers) + 1)} {statistics.geometric_mean(speed_ups):.2f}x |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("size")
    parser.add_argument("--device", required=True)
    parser.add_argument("--cruller", default="target/release/cruller")
    parser.add_argument("--peer", action="append", required=True, metavar="NAME=ICD")
    cli = parser.parse_args()
    case = [cli.manifest, cli.size]
    with tempfile.TemporaryDirectory() as name:
        scratch, peers = Path(name), {}
        for number, (peer, icd) in enumerate(text.split("=", 1) for text in cli.peer):
            command = [*RUNNER, "run", *case, "--icd", icd]
            peers[peer] = least_times(command, scratch / f"peer{number}", own_runtime(icd))
        command = [cli.cruller, "bench", *case, "--device", cli.device, "--dump-last"]
        print_table(least_times(command, scratch / "ours"), peers)
        sys.stdout.flush()
        folders = [str(scratch / "peer0"), str(scratch / "ours")]
        return subprocess.run([*RUNNER, "compare", *case, *folders], stdout=sys.stderr).returncode


if __name__ == "__main__":
    sys.exit(main())

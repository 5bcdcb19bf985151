#!/usr/bin/env python3
"""Time real OpenCL programs on cruller, through the test driver, beside a peer.

Each runs once on each platform, with empty caches. The table has each step's time, which leaves out
building, and then each program's geometric mean and its whole time, which includes building.
"""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

from cases import HERE
from platforms import Platform, Run

LIMIT_SECONDS = 900
HASHCAT_MODES = [0, 100, 1400, 1700, 3200, 22000]
PROGRAMS = {
    "clblast": [[sys.executable, str(HERE / "clblast_times.py")]],
    "opencv": [[sys.executable, str(HERE / "opencv_twins.py"), "--time"]],
    "darktable": [[sys.executable, str(HERE / "darktable_export.py"), "--time"]],
    "hashcat": [["hashcat", "-b", "-O", "-D", "1,2", "--machine-readable", "-m", str(mode)] for mode in HASHCAT_MODES],
}


def times(run: Run) -> dict[str, float]:
    """Each step's time in ms. For hashcat that is the time of a million hashes."""
    steps = {name: float(ms) for name, ms in re.findall(r"^time (\w+) (\S+)$", run.output, re.MULTILINE)}
    speeds = re.findall(r"^1:(\d+):.*:(\d+)$", run.output, re.MULTILINE)
    return steps | {f"mode {mode}": 1e9 / int(per_second) for mode, per_second in speeds}


def measure(platform: Platform, commands: list[list[str]]) -> tuple[dict[str, float], float]:
    """The steps' times, and the seconds that all took."""
    runs = [platform.run(command, LIMIT_SECONDS) for command in commands]
    for command, run in zip(commands, runs):
        is_unsound = platform.is_ours and (run.log["fault"] or run.log["failed"] or run.launches == 0)
        if run.status != 0 or not times(run) or is_unsound or "self-test failed" in run.output:
            sys.exit(f"{' '.join(command)} failed on {platform.icd}:\n{run.output[-2000:]}\n{run.log['fault']}")
    return {name: ms for run in runs for name, ms in times(run).items()}, sum(run.seconds for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path, help="libopencl_driver.so")
    parser.add_argument("peer", type=Path, help="its .icd file")
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    cli = parser.parse_args()
    print("| Program | Step | Peer | cruller | Speed-up |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        platforms = [Platform(icd.resolve(), Path(scratch, icd.name)) for icd in (cli.peer, cli.driver)]
        for program in cli.only:
            (theirs, their_seconds), (ours, our_seconds) = (measure(it, PROGRAMS[program]) for it in platforms)
            for step, ms in ours.items():
                print(f"| {program} | {step} | {theirs[step]:.4g} | {ms:.4g} | {theirs[step] / ms:.2f} |")
            mean = statistics.geometric_mean(theirs[step] / ms for step, ms in ours.items())
            print(f"| {program} | **all** | {their_seconds:.0f} s | {our_seconds:.0f} s | **{mean:.2f}** |", flush=True)


if __name__ == "__main__":
    main()

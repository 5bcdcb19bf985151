#!/usr/bin/env python3
"""Compare cruller's Gen compiler with Intel's, on a manifest's workloads at size small.

Both compilers' code runs on the same simulator, which counts the instructions and sends that one
launch executes, and the outputs must agree. Then both compile each workload, turn by turn.
docs/gen-compiler.md has the method. Needs Debian's intel-opencl-icd, and a build from
`cargo build --release --features cli --bins --example intel_shim`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

ROOT = Path(__file__).resolve().parent.parent
RUNNER = [sys.executable, ROOT / "benches/run_opencl.py"]
INTEL_ICD = "/etc/OpenCL/vendors/intel.icd"
COMPILE_ROUNDS = 3

# Instructions and sends, by workload.
Counts = dict[str, tuple[int, int]]


@dataclass
class Generation:
    """One generation, by the names that each tool has for it."""

    target: str
    simulator: str
    shim_part: str
    ocloc_device: str


GENERATIONS = [
    Generation("gen9", "sim-gen9", "skylake", "skl"),
    Generation("gen12lp", "sim-gen12", "tigerlake", "tgllp"),
]


def run(command: list, **environment: str | Path) -> None:
    """Run a command with the disk cache off, and show its output only if it fails."""
    variables = os.environ | {"CRULLER_CACHE": "off"} | environment
    result = subprocess.run(command, check=False, env=variables, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")


def intel_counts(cli: argparse.Namespace, generation: Generation, dump: Path) -> Counts:
    report, log = dump.with_suffix(".json"), dump.with_suffix(".counts")
    options = ["--icd", INTEL_ICD, "--repeats", "1", "--json", report, "--dump", dump]
    shim = {
        "LD_PRELOAD": cli.build / "examples/libintel_shim.so",
        "SHIM_PART": generation.shim_part,
    }
    run([*RUNNER, "run", cli.manifest, "small", *options], SHIM_COUNTS=log, **shim)
    # A warm-up kernel comes first, and then each workload runs twice.
    launches = [tuple(map(int, line.split())) for line in log.read_text().splitlines()]
    return dict(zip(json.loads(report.read_text())["workloads"], launches[2::2], strict=True))


def our_counts(cli: argparse.Namespace, generation: Generation, intel: Path, flags: list[str]) -> Counts:
    dump = Path(tempfile.mkdtemp(dir=intel.parent))
    report = dump.with_suffix(".json")
    options = ["--device", generation.simulator, "--json", report, "--dump", dump, *flags]
    run([cli.build / "cruller", "bench", cli.manifest, "small", *options], CRULLER_DEBUG="")
    run([*RUNNER, "compare", cli.manifest, "small", intel, dump])
    results = json.loads(report.read_text())["workloads"]
    return {name: (result["instructions"], result["sends"]) for name, result in results.items()}


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |")


def print_heading(*titles: str) -> None:
    print_row("Workload", *titles)
    print("|---|" + "--:|" * len(titles))


def count(cli: argparse.Namespace, generation: Generation, folder: Path) -> None:
    dump = folder / generation.target
    intel = intel_counts(cli, generation, dump)
    checked = our_counts(cli, generation, dump, [])
    unchecked = our_counts(cli, generation, dump, ["--unchecked"])
    bundled = our_counts(cli, generation, dump, ["--bundled"])

    def ratios(ours: Counts, kind: int) -> list[float]:
        return [ours[name][kind] / intel[name][kind] for name in intel]

    instructions = [ratios(ours, 0) for ours in (unchecked, checked, bundled)]
    sends = [ratios(ours, 1) for ours in (unchecked, checked)]
    print_heading(
        "Intel's instructions",
        "Unchecked",
        "Checked",
        "Bundle",
        "Intel's sends",
        "Unchecked",
        "Checked",
    )
    for row, (name, theirs) in enumerate(intel.items()):
        shown = [[f"{column[row]:.2f}" for column in columns] for columns in (instructions, sends)]
        print_row(name, theirs[0], *shown[0], theirs[1], *shown[1])
    means = [
        [f"**{statistics.geometric_mean(column):.2f}**" for column in columns]
        for columns in (instructions, sends)
    ]
    print_row("geometric mean", "", *means[0], "", *means[1])


def milliseconds(command: list) -> float:
    start = perf_counter()
    run(command)
    return (perf_counter() - start) * 1e3


def time_compilers(cli: argparse.Namespace, generation: Generation, folder: Path) -> None:
    print_heading("ocloc ms", "cruller ms", "Ratio")
    ratios = []
    for source in sorted(cli.manifest.parent.glob("*.cl")):
        theirs = ["ocloc", "compile", "-q", "-file", source, "-device", generation.ocloc_device]
        theirs += ["-out_dir", folder, "-options", "-cl-std=CL2.0"]
        ours = [
            cli.build / "cruller",
            "compile",
            source,
            "--target",
            generation.target,
            "--emit",
            "bin",
        ]
        ours += ["--kernel", source.stem, "-o", folder / "code"]
        rounds = [(milliseconds(theirs), milliseconds(ours)) for _ in range(COMPILE_ROUNDS)]
        least = [min(times) for times in zip(*rounds)]
        ratios.append(least[1] / least[0])
        print_row(source.stem, f"{least[0]:.0f}", f"{least[1]:.0f}", f"{ratios[-1]:.2f}")
    print_row("geometric mean", "", "", f"**{statistics.geometric_mean(ratios):.2f}**")


def main() -> None:
    measures = {"counts": count, "times": time_compilers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manifest", type=Path, default=ROOT / "tests/workloads/workloads.toml")
    parser.add_argument(
        "--build", type=Path, default=ROOT / "target/release", help="cargo's output folder"
    )
    parser.add_argument("--only", choices=measures, help="make one kind of table")
    parser.add_argument(
        "--target", choices=[each.target for each in GENERATIONS], help="for one generation"
    )
    cli = parser.parse_args()
    cli.build = cli.build.resolve()
    with tempfile.TemporaryDirectory() as folder:
        for name, measure in measures.items():
            for generation in GENERATIONS:
                if cli.only in (None, name) and cli.target in (None, generation.target):
                    print(f"\n{generation.target}: {name}\n")
                    measure(cli, generation, Path(folder))


if __name__ == "__main__":
    main()

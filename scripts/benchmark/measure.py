#!/usr/bin/env python3
"""Measures what cufault costs a correct program, and checks that it sees all and changes nothing.

    scripts/benchmark/measure.py target/release/cufault [speed] [start] [memory] [fidelity]

Needs an idle GPU, nvcc, compute-sanitizer, and torch, torchvision, cupy and jax. Prints rows of
Markdown tables, and exits 1 if a check fails. docs/performance.md gives the method.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median, quantiles
from typing import TypeVar

from workloads import WORKLOADS

T = TypeVar("T")
HERE = Path(__file__).resolve().parent
MODES = ("plain", "run", "guard")
# The steps in one timed burst: as a rule, and under compute-sanitizer.
BURSTS = {"resnet": (5, 1), "transformer": (5, 1), "empty": (100_000, 2_000), "graph": (200, 2)}
SANITIZER_ROUNDS = 3
# Untimed steps, enough to get past the first launches and frees, which cufault treats as rare.
WARM_UP = 20
LONG_RUN = 10_000_000
FIRST_KERNEL = "import torch; torch.ones(1, device='cuda').item()"


class Process:
    """A program in one mode, which runs steps when it is told to."""

    def __init__(self, bench: "Bench", mode: str, program: list[str], **variables: str) -> None:
        self.mode, self.folder = mode, Path(tempfile.mkdtemp(dir=bench.work))
        cufault = [bench.cufault, "run", "-o", "trace", "--json", "report.json"]
        wrapper = {"plain": [], "run": cufault, "guard": [*cufault, "--guard"], "sanitizer": ["compute-sanitizer"]}
        with open(self.folder / "stderr", "w") as errors:
            self.child = subprocess.Popen(
                wrapper[mode] + program, cwd=self.folder, env=os.environ | variables,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True,
            )  # fmt: skip

    def errors(self) -> str:
        return (self.folder / "stderr").read_text()

    def answer(self) -> str:
        assert self.child.stdout
        for line in self.child.stdout:
            if not line.startswith("========="):
                return str(line).strip()
        sys.exit(f"{self.child.args!r} ended early:\n{self.errors()}")

    def ask(self, steps: int) -> None:
        print(steps, file=self.child.stdin, flush=True)

    def time(self, steps: int) -> float:
        self.ask(steps)
        return float(self.answer()) / steps

    def finish(self) -> str:
        """Its last output. Under cufault, a finding makes the status 1."""
        output, _ = self.child.communicate()
        if self.child.returncode != 0:
            sys.exit(f"{self.child.args!r} exited with {self.child.returncode}:\n{self.errors()}")
        return output.strip()


def in_turns(items: Sequence[T], rounds: int) -> Iterator[T]:
    """Each round starts one further on, so that no item always follows an idle GPU."""
    for turn in range(rounds):
        yield from (items[(turn + place) % len(items)] for place in range(len(items)))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


class Bench:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.cufault, self.work = str(options.cufault.resolve()), work
        self.rounds, self.copies, self.only = options.rounds, options.copies, options.only
        self.failed = False

    def program(self, name: str) -> list[str]:
        if name in WORKLOADS:
            return [sys.executable, str(HERE / "workloads.py"), name]
        built = self.work / "launches"
        if not built.exists():
            subprocess.run(["nvcc", "-O2", "-arch=native", HERE / "launches.cu", "-o", built], check=True)
        return [str(built), name]

    def chosen(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only]

    def speed(self) -> None:
        """All start together, and then only one runs at a time."""
        modes = [*MODES * self.copies, "sanitizer"]
        groups = {name: [Process(self, mode, self.program(name)) for mode in modes] for name in self.chosen([*BURSTS])}
        for group in groups.values():
            for process in group:
                process.answer()
        heading("workload", "plain, a step", "`run`", "`run --guard`", "compute-sanitizer")
        for name, (*group, sanitizer) in groups.items():
            steps, few_steps = BURSTS[name]
            # Only the frameworks' steps vary much.
            rounds = self.rounds if name in WORKLOADS else 1 + self.rounds // 10
            for process in group:
                process.time(WARM_UP + steps // 10)
            times: dict[str, list[float]] = {mode: [] for mode in modes}
            for process in in_turns(group, rounds):
                times[process.mode].append(process.time(steps))
            times["sanitizer"] = [sanitizer.time(few_steps) for _ in range(SANITIZER_ROUNDS)]
            plain = median(times["plain"])
            ratios = (quantiles([one / plain for one in times[mode]], method="inclusive") for mode in MODES[1:])
            cells = (f"{middle:.2f}x ({low:.2f} to {high:.2f})" for low, middle, high in ratios)
            row(name, f"{plain * 1e6:,.1f} µs", *cells, f"{median(times['sanitizer']) / plain:.0f}x")
        finish_all([process for group in groups.values() for process in group])

    def start(self) -> None:
        times: dict[str, list[float]] = {mode: [] for mode in MODES}
        for mode in in_turns(MODES, len(MODES)):
            began = time.perf_counter()
            Process(self, mode, [sys.executable, "-c", FIRST_KERNEL]).finish()
            times[mode].append(time.perf_counter() - began)
        plain, *others = (median(times[mode]) for mode in MODES)
        heading("start to exit", "plain", "`run`", "`run --guard`")
        row("PyTorch, one kernel", f"{plain:.2f} s", *(f"{other - plain:+.2f} s" for other in others))

    def memory(self) -> None:
        plain, *wrapped = [Process(self, mode, self.program("empty")) for mode in MODES]
        pids = [int(process.answer()) for process in (plain, *wrapped)]
        # A short run can only understate the plain program's peak.
        plain.time(BURSTS["empty"][0])
        for process in wrapped:
            process.ask(LONG_RUN)
        heading(f"after {LONG_RUN:,} launches", "added to the program", "cufault's own process", "trace on disk")
        for process, pid in zip(wrapped, pids[1:]):
            process.answer()
            added, own = peak_megabytes(pid) - peak_megabytes(pids[0]), peak_megabytes(process.child.pid)
            process.finish()
            disk = sum(file.stat().st_size for file in (process.folder / "trace").rglob("*")) / 1e6
            row(process.mode, *(f"{size:.0f} MB" for size in (added, own, disk)))
        plain.finish()

    def fidelity(self) -> None:
        # PyTorch's wheels bring CUPTI, and a process can hold only one copy of it.
        library = next(Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib/libcupti.so.*"), None)
        if library is None:
            sys.exit(f"{sys.executable} has no CUPTI: install a CUDA build of PyTorch with pip")
        counter = self.work / "count_kernels.so"
        flags = ["-shared", "-cudart=none", "-Xcompiler=-fPIC", f"-I{library.parent}/../include"]
        linking = [f"-L{library.parent}", f"-l:{library.name}", f"-Xlinker=-rpath={library.parent}"]
        subprocess.run(["nvcc", *flags, HERE / "count_kernels.c", *linking, "-o", counter], check=True)
        groups = {
            name: [Process(self, m, [*self.program(name), "--exact"], CUDA_INJECTION64_PATH=str(counter)) for m in MODES]
            for name in self.chosen(["empty", "graph", *WORKLOADS])
        }
        heading("workload", "mode", "kernels by CUPTI", "by cufault", "result")
        for name, group in groups.items():
            for process in group:
                process.answer()
                process.time(10)
            digests = finish_all(group)
            for process, digest in zip(group, digests):
                counted = sum(map(int, re.findall(r"CUPTI counted (\d+)", process.errors())))
                seen = None
                if process.mode != "plain":
                    seen = json.loads((process.folder / "report.json").read_text())["launches"]
                    self.failed |= seen != counted or digest != digests[0]
                row(name, process.mode, counted, "" if seen is None else seen, digest)


def finish_all(processes: list[Process]) -> list[str]:
    """Lets them exit side by side."""
    for process in processes:
        assert process.child.stdin
        process.child.stdin.close()
        process.child.stdin = None
    return [process.finish() for process in processes]


def main() -> int:
    parts = {part.__name__: part for part in (Bench.speed, Bench.start, Bench.memory, Bench.fidelity)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cufault", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--only", action="append", choices=[*BURSTS | WORKLOADS], help="a workload to run")
    parser.add_argument("--copies", type=int, default=2, help="processes for each mode, since no two run alike")
    parser.add_argument("--rounds", type=int, default=20, help="timed bursts for each PyTorch process")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(options, Path(work))
        for name in options.parts or parts:
            parts[name](bench)
    return int(bench.failed)


if __name__ == "__main__":
    sys.exit(main())

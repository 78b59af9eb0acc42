"""Runs generated programs under cufault."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from model import LAST_LAUNCH, Program

HOST = Path(__file__).resolve().with_name("host.py")
TIME_LIMIT_S = 120
# A context with one queue is quicker to make, but its streams cannot race.
ONE_QUEUE = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}


def say(line: str) -> None:
    """In one write, since several threads speak."""
    print(line + "\n", end="", flush=True)


@dataclass
class Ran:
    status: int
    findings: list[dict[str, Any]]
    launches: int
    output: str
    got_there: bool  # nothing failed before the launch that holds the mistake
    capsule: bytes


@dataclass
class Runner:
    cufault: Path
    device: str
    kernels: Path
    suffix: str  # of the files that the host loads

    def run(self, programs: list[Program], options: tuple[str, ...]) -> Ran:
        buffers = [buffer for program in programs for buffer in program.buffers()]
        variables = {} if any(it.racing for it in buffers) else dict(ONE_QUEUE)
        if any(it.remote for it in buffers):
            variables["CUFAULT_CPU_DEVICES"] = "2"
        with tempfile.NamedTemporaryFile(suffix=".pickle") as listed:
            Path(listed.name).write_bytes(pickle.dumps(programs))
            return self.run_python([HOST, listed.name, self.suffix], options, variables)

    def run_python(self, arguments: list[str | Path], options: tuple[str, ...], variables: dict[str, str]) -> Ran:
        with tempfile.TemporaryDirectory() as scratch:
            trace, report = Path(scratch, "trace"), Path(scratch, "report.json")
            command: list[str | Path] = ["timeout", "-k5", str(TIME_LIMIT_S), self.cufault.resolve(), "run"]
            command += ["--device", self.device, *options, "-o", trace, "--json", report]
            command += ["--", sys.executable, "-S", *arguments]
            env = os.environ | variables
            done = subprocess.run(
                command, cwd=self.kernels, env=env, capture_output=True, text=True, errors="replace", check=False
            )
            answer = json.loads(report.read_text()) if report.exists() else {}
            capsule = next((it.read_bytes() for it in sorted(trace.glob("*.capsule"), reverse=True)), b"")
        findings, launches = answer.get("findings", []), answer.get("launches", 0)
        return Ran(done.returncode, findings, launches, done.stderr, LAST_LAUNCH in done.stdout, capsule)

    def can_run(self, p: Program) -> bool:
        """The CPU device runs streams in order. Only it is sure to be two devices."""
        if self.device != "cpu" and any(it.remote for it in p.buffers()):
            return False
        return self.device != "cpu" or not any(it.racing for it in p.buffers())

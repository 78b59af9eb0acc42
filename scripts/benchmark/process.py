"""A workload's process in one mode, which runs steps when it is told to. A deadline is a `time.monotonic()`."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

CUFAULT_OPTIONS = {"run": [], "guard": ["--guard"], "check": ["--check"]}
SANITIZERS = ("memcheck", "racecheck", "initcheck")
# The longest wait for a killed process to let go of its output, and so of the GPU.
DYING_S = 5
# cufault has no check left to make once it has used no processor time for this long.
IDLE_S = 1.5


class EndedEarly(Exception):
    """The process exited while an answer was due."""


class Process:
    def __init__(self, cufault: str, mode: str, program: list[str], folder: Path) -> None:
        self.mode, self.folder = mode, folder
        self.pid = 0  # of the program, which is not `child` if something wraps it
        self.start_up = 0.0  # the seconds until it was ready for steps
        self.command = program
        if mode in CUFAULT_OPTIONS:
            options = ["-o", "trace", "--json", "report.json", *CUFAULT_OPTIONS[mode]]
            self.command = [cufault, "run", *options, "--", *program]
        elif mode in SANITIZERS:
            self.command = ["compute-sanitizer", "--tool", mode, "--print-limit", "1", *program]
        self.began = time.monotonic()
        with open(folder / "stderr", "w") as errors:
            # In a session of its own, so that a wrapper and its program can be killed as one.
            self.child = subprocess.Popen(
                self.command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors,
                text=True, errors="replace", start_new_session=True,
            )  # fmt: skip
        # Each line of output with its time, and None for the end.
        self.lines: SimpleQueue[tuple[str, float] | None] = SimpleQueue()
        self.last = ""
        self.reader = Thread(target=self.read, daemon=True)
        self.reader.start()

    def __str__(self) -> str:
        return " ".join(self.command)

    def read(self) -> None:
        assert self.child.stdout
        for line in self.child.stdout:
            if line.strip() and not line.startswith("========="):
                self.last = line.strip()
                self.lines.put((self.last, time.monotonic()))
        self.lines.put(None)

    def next_line(self, deadline: float | None) -> tuple[str, float]:
        try:
            line = self.lines.get(timeout=None if deadline is None else max(0, deadline - time.monotonic()))
        except Empty:
            raise TimeoutError from None
        if line is None:
            raise EndedEarly(f"{self} ended early:\n{self.errors()}")
        return line

    def await_start(self, deadline: float | None = None) -> None:
        pid, when = self.next_line(deadline)
        self.pid, self.start_up = int(pid), when - self.began

    def ask(self, steps: int) -> None:
        # If it has exited, the wait for its answer says so.
        with suppress(BrokenPipeError):
            print(steps, file=self.child.stdin, flush=True)

    def answer(self, deadline: float | None = None) -> float:
        return float(self.next_line(deadline)[0])

    def time(self, steps: int, deadline: float | None = None) -> float:
        self.ask(steps)
        return self.answer(deadline) / steps

    def close(self) -> None:
        """Tells it to exit after the steps that it was asked for."""
        assert self.child.stdin
        with suppress(BrokenPipeError):
            self.child.stdin.close()

    def kill(self) -> None:
        self.close()
        if self.child.returncode is None:
            # Until the child is waited for, its id cannot be another process's.
            os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()
            self.reader.join(DYING_S)

    def wrapper_ticks(self) -> int:
        """The processor time of `child`, and of the helpers that it has waited for."""
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return sum(map(int, fields[11:15]))

    def last_words(self) -> str:
        self.reader.join(DYING_S)
        return self.last

    def errors(self) -> str:
        return (self.folder / "stderr").read_text(errors="replace")

    def report(self) -> dict[str, Any]:
        """cufault's, or nothing."""
        path = self.folder / "report.json"
        return dict(json.loads(path.read_text())) if path.exists() else {}


def settle(group: Sequence[Process], limit: float) -> None:
    """Waits for the checks that run beside the programs' first steps, and would slow every process alike."""
    wrapped, deadline = [it for it in group if it.mode in CUFAULT_OPTIONS], time.monotonic() + limit
    before, now = None, sum(it.wrapper_ticks() for it in wrapped)
    while now != before:
        if time.monotonic() > deadline:
            print(f"cufault is still busy after {limit:g} s, which adds to the noise", file=sys.stderr)
            return
        time.sleep(IDLE_S)
        before, now = now, sum(it.wrapper_ticks() for it in wrapped)

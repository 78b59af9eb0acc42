"""The Jupyter kernel."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

import pytest
from conftest import Project
from jupyter_client.manager import KernelManager

RESTART = "Restart the kernel"


class Notebook:
    def __init__(self) -> None:
        self.manager = KernelManager(kernel_name="cufault", transport="ipc", ip="kernel")
        self.manager.start_kernel()
        self.client = self.manager.client()
        self.client.start_channels()

    def run(self, code: str, status: str = "ok") -> str:
        """Gives the cell's output. It interrupts a cell that asks for that."""
        pieces = []

        def show(message: dict[str, Any]) -> None:
            pieces.append(message["content"].get("text") or message["content"].get("ename", ""))
            if pieces[-1].startswith("interrupt me"):
                self.manager.interrupt_kernel()

        reply = self.client.execute_interactive(code, output_hook=show, timeout=180, stop_on_error=False)
        assert reply["content"]["status"] == status, pieces
        return re.sub(r"\x1b\[[\d;]*m", "", "".join(pieces))

    def restart(self) -> None:
        self.manager.restart_kernel()
        self.client.wait_for_ready(60)


def install(project: Project, monkeypatch: pytest.MonkeyPatch, *options: str) -> None:
    for name in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(project.folder / name))
    assert "Installed" in project.python("-m", "cufault", "install-kernel", project.device, *options, status=0)


@pytest.fixture
def notebook(project: Project, monkeypatch: pytest.MonkeyPatch, request: pytest.FixtureRequest) -> Iterator[Notebook]:
    install(project, monkeypatch, *getattr(request, "param", []))
    notebook = Notebook()
    try:
        notebook.client.wait_for_ready(60)
        yield notebook
    finally:
        notebook.client.stop_channels()
        if notebook.manager.has_kernel:
            notebook.manager.shutdown_kernel(now=True)


def test_a_notebook_from_start_to_shutdown(notebook: Notebook) -> None:
    assert notebook.run("import time; print('libcuda' in open('/proc/self/maps').read())") == "False\n"
    assert notebook.run("import device; device.work()") == ""
    assert "KeyboardInterrupt" in notebook.run("print('interrupt me', flush=True); time.sleep(60)", "error")

    output = notebook.run("device.work()\ndevice.fault()\ndevice.wait()", "error")
    assert output.startswith("RuntimeError") and output.count("error[null-pointer]") == 1 and RESTART in output
    assert "at In[4]:2," in output
    assert notebook.run("device.wait()", "error") == "RuntimeError"

    notebook.restart()
    pid = int(notebook.run("import device, os; device.work(); print(os.getpid())"))
    output = notebook.run("device.negate(device.allocate(64), 64, threads=4096)")
    assert "error[launch-config]" in output and RESTART not in output
    output = notebook.run("try: device.fault(); device.wait()\nexcept RuntimeError: pass")
    assert output.count("error[") == 1 and RESTART in output

    process = notebook.manager.provisioner.process  # type: ignore[union-attr]
    notebook.manager.shutdown_kernel()
    # The status of a run with a finding, and not of one that had to be killed.
    assert process.returncode == 1 and not os.path.exists(f"/proc/{pid}")


@pytest.mark.parametrize("notebook", [["--guard"]], indirect=True)
def test_a_fault_between_cells_shows_in_the_next(notebook: Notebook) -> None:
    later = """
import device, os, threading, time
def overrun():
    while not os.path.exists("go"): time.sleep(0.01)
    device.negate(device.allocate(128), 200, threads=256)
thread = threading.Thread(target=overrun); thread.start()"""
    assert notebook.run(later) == ""
    output = notebook.run("open('go', 'w'); thread.join(); time.sleep(1)")
    assert "error[" in output and "In[1]:4" in output and RESTART in output
    assert "4 | device.negate(device.allocate(128), 200, threads=256)" in output


def test_the_kernel_ends_with_its_server(project: Project, monkeypatch: pytest.MonkeyPatch) -> None:
    install(project, monkeypatch)
    server = """import os
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(kernel_name="cufault")
os._exit(0)"""
    # The kernel and cufault share the server's output, which ends only once they have.
    assert "the program ended with status 1" in project.python("-c", server, status=0)


@pytest.mark.usefixtures("pytorch")
def test_pytorch(notebook: Notebook) -> None:
    assert "error[" not in notebook.run("import torch\ntable = torch.nn.Embedding(10, 4).cuda()")
    output = notebook.run("rows = table(torch.tensor([10]).cuda())") + notebook.run("rows.sum().item()", "error")
    assert output.count("error[") == 1 and "In[2]:1" in output and output.count(RESTART) == 1
    notebook.restart()
    assert notebook.run("import torch; print(torch.ones(3).cuda().sum().item())").endswith("3.0\n")

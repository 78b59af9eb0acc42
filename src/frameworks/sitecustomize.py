"""Makes the settings for `cufault run --guard` that no environment variable can.

Python imports this at start-up because cufault puts its folder first on PYTHONPATH.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def restore_pytorch(torch: ModuleType) -> None:
    """By its path, since this folder has left `sys.path` by now."""
    path = os.path.join(os.path.dirname(__file__), "pytorch_unpooled.py")
    spec = importlib.util.spec_from_file_location("cufault_pytorch_unpooled", path)
    # The folder goes with the run, which a daemon may outlive.
    if spec and spec.loader and os.path.exists(path):
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.restore(torch)


SETTINGS: dict[str, Callable[[ModuleType], None]] = {
    "cupy": lambda cupy: cupy.cuda.set_allocator(None),
    "torch": restore_pytorch,
    # Trees of graphs check that their tensors are in PyTorch's pool, which is off.
    "torch._inductor.config": lambda config: setattr(config.triton, "cudagraph_trees", False),
}


class Switch:
    """Lets a module be found as usual, and makes its setting once it has loaded."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in SETTINGS:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_set(module: ModuleType) -> None:
                load(module)
                SETTINGS[name](module)

            spec.loader.exec_module = load_and_set  # type: ignore[method-assign]
        return spec


def step_aside() -> None:
    """Runs the sitecustomize that this one hides, if there is one."""
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__) is None:
        sys.modules[__name__] = this
    else:
        importlib.import_module(__name__)


sys.meta_path.insert(0, Switch())
step_aside()

"""Turns off CuPy's memory pool under `cufault run --guard`; no environment variable does.

Python imports this at start-up because cufault puts its folder first on PYTHONPATH.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class PoolSwitch:
    """Lets CuPy be found as usual, and changes its allocator once it has loaded."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "cupy" or self not in sys.meta_path:
            return None
        sys.meta_path.remove(self)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_without_pool(module: ModuleType) -> None:
                load(module)
                module.cuda.set_allocator(None)

            spec.loader.exec_module = load_without_pool  # type: ignore[method-assign]
        return spec


def step_aside() -> None:
    """Runs the sitecustomize that this one hides, if there is one."""
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__) is None:
        sys.modules[__name__] = this
    else:
        importlib.import_module(__name__)


sys.meta_path.insert(0, PoolSwitch())
step_aside()

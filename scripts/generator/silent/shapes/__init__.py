"""The shapes of the programs, by kind. Importing a module registers its shapes."""

from silent.draft import SHAPES
from silent.shapes import barriers, correct, leaks, libraries, overruns, races, streams, uninitialized

__all__ = ["CORRECT", "TURNS", "barriers", "correct", "leaks", "libraries", "overruns", "races", "streams"]
__all__ += ["uninitialized"]

CORRECT = [it for it in SHAPES if not it.kind.causes]
FAULTY_KINDS = list(dict.fromkeys(it.kind for it in SHAPES if it.kind.causes))
# Every kind in turn, and more often those that come up most.
KINDS = [*FAULTY_KINDS, races.MISSING_BARRIER, races.MISSING_BARRIER, uninitialized.GLOBAL, overruns.GLOBAL]
TURNS = [[it for it in SHAPES if it.kind == kind] for kind in KINDS]

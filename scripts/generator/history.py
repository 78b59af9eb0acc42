"""Earlier launches of a program's kernel, which went well for a reason that its mistake allows."""

from collections.abc import Callable
from random import Random

from kernels import source
from model import Answer, Buffer, Program, Unsuitable
from shapes import Sizing

# Of the programs whose mistake allows it, which makes about a third of all.
WITH_HISTORY = 0.42


def add(p: Program, answer: Answer, recipe: Callable[[Sizing], Program], random: Random) -> list[str]:
    """Says what it added."""
    # A slip is in code that every launch goes through.
    if random.random() >= WITH_HISTORY or p.slips or not answer.spared or p.stack or p.shape == "probe_volume":
        return []
    for _ in range(8):
        reason = random.choice(answer.spared)
        try:
            p.earlier = launches(p, answer, reason, recipe, random)
        except Unsuitable:
            continue
        return [f"earlier launches: {reason}"]
    return []


def launches(
    p: Program, answer: Answer, reason: str, recipe: Callable[[Sizing], Program], random: Random
) -> list[Program]:
    overrun, meant = answer.overrun, recipe(Sizing())
    counted = overrun.counted if overrun else ""
    largest = {"room": random.uniform(0.08, 0.8), "outgrown": random.uniform(0.4, 0.8)}.get(reason)
    largest = largest or random.choice([1, random.uniform(0.3, 0.9)])
    count = random.randint(1, 3)
    scales = random.choice([[largest] * count, [largest * (at + 2) / (count + 1) for at in range(count)]])
    scaled = "" if reason == "square" else counted
    made = {it: recipe(Sizing("", it, scaled, even=reason == "even", square=reason == "square")) for it in scales}
    last = made[scales[-1]]
    reused, tidy = reason == "room" or random.random() < 0.5, random.random() < 0.7
    homes = {it.name: it for it in p.buffers() if reused and not it.unchecked}

    for launch in made.values():
        if source(launch) != source(meant) or not is_spared(launch, answer, reason):
            raise Unsuitable
        if reason == "room" and any(it.size > homes[it.name].size for it in launch.buffers()):
            raise Unsuitable
    if overrun and reason == "outgrown":
        size = next(it.size for it in last.buffers() if it.name == overrun.name)
        if size > 0.85 * overrun.needed:
            raise Unsuitable
        overrun.size = overrun.filled = size
        homes[overrun.name] = overrun
    for launch in made.values():
        launch.tidy = tidy
        for buffer in launch.buffers():
            move_in(buffer, homes.get(buffer.name))
    return [made[it] for it in scales]


def is_spared(launch: Program, answer: Answer, reason: str) -> bool:
    if reason == "even":
        return not any(" < " in test.partition("]]")[0] for test in launch.body.split("[[")[1:])
    if reason == "square":
        return len({launch.number(name) for name in answer.equal}) == 1
    if reason == "room":
        # Beyond their data, indexes would be junk.
        if not answer.repeat or not answer.overrun or any(it.values for it in launch.buffers()):
            return False
        return answer.repeat(launch) <= answer.overrun.rows
    return True


def move_in(buffer: Buffer, home: Buffer | None) -> None:
    if home and buffer.size <= home.size:
        buffer.home = home
        # A buffer that serves many launches is filled with each one's data, whatever size it was given.
        if home.size < home.needed:
            home.filled = home.needed

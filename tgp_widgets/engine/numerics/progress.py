"""How long work reports its progress, and is cancelled."""

import math
from collections.abc import Callable

# Told the fraction done before every evaluation; it may raise to abandon the work.
Progress = Callable[[float], None]
Tasks = Callable[[str], Progress]  # from the name of a task
STARTING = -1.0  # as progress: a long step begins, and will report nothing more


def unwatched(task: str) -> Progress:
    return lambda _: None


def ticker(progress: Progress, expected: int) -> Callable[[], None]:
    """The number of evaluations is not known ahead, so approach the end without reaching it."""
    evaluations = 0

    def tick() -> None:
        nonlocal evaluations
        evaluations += 1
        progress(1 - math.exp(-evaluations / expected))

    return tick


def part_of(progress: Progress, index: int, parts: int) -> Progress:
    return lambda share: progress((index + share) / parts)


def as_one_task(progress: Progress) -> Tasks:
    return lambda _: progress

"""Time contenders in turn, each in a process of its own, so that its peak memory is its own."""

import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

# Does whatever is not timed, and returns the work. The work is told the number of its round.
Contender = Callable[[], Callable[[int], Any]]

_ROUNDS = 25
_SECONDS = 3.0  # for each contender, after which it sits the remaining rounds out


@dataclass(frozen=True)
class Measured:
    seconds: float  # the median
    megabytes: float
    result: Any  # of round 0


def _serve(contender: Contender, pipe: Connection) -> None:
    work = contender()
    pipe.send(None)
    while (index := pipe.recv()) is not None:
        start = time.process_time()
        result = work(index)
        seconds = time.process_time() - start
        pipe.send((seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, result))


def race(contenders: Mapping[str, Contender]) -> dict[str, Measured]:
    context = multiprocessing.get_context("spawn")
    pipes, processes = {}, []
    for name, contender in contenders.items():
        pipes[name], theirs = context.Pipe()
        processes.append(context.Process(target=_serve, args=(contender, theirs), daemon=True))
        processes[-1].start()
        theirs.close()
        pipes[name].recv()
    rounds: dict[str, list[Any]] = {name: [] for name in contenders}
    for index in range(_ROUNDS):
        for name, done in rounds.items():
            if sum(seconds for seconds, *_ in done) < _SECONDS:
                pipes[name].send(index)
                done.append(pipes[name].recv())
    for pipe, process in zip(pipes.values(), processes, strict=True):
        pipe.send(None)
        process.join()
    return {
        name: Measured(statistics.median(each[0] for each in done), done[-1][1], done[0][2])
        for name, done in rounds.items()
    }

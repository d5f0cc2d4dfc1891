"""Work on all cores, in order, with a bounded amount of it in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import chain, islice
from multiprocessing import current_process
from typing import TypeVar

from loky import ProcessPoolExecutor, cpu_count

Label = TypeVar("Label")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker holds some tens of megabytes, so these keep a large machine within the memory of a laptop.
MAX_THREADS = 8
MAX_PROCESSES = 16
FEWEST_JOBS_FOR_PROCESSES = 4
IDLE_SECONDS = 60  # after which the workers of a killed run leave


def thread_count() -> int:
    return min(int(cpu_count()), MAX_THREADS)


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, for functions that release the GIL."""
    threads = thread_count()
    with ThreadPoolExecutor(threads) as pool:
        yield from _map_ahead(pool, threads + 1, function, ((item, item) for item in items))


def map_in_processes(
    function: Callable[[Item], Result], jobs: Iterable[tuple[Label, Item]]
) -> Iterator[tuple[Label, Result]]:
    """Each job's label, which stays in this process, with the result for its item."""
    jobs = iter(jobs)
    first = list(islice(jobs, FEWEST_JOBS_FOR_PROCESSES))
    workers = min(int(cpu_count()), MAX_PROCESSES)
    if len(first) < FEWEST_JOBS_FOR_PROCESSES or workers == 1 or current_process().daemon:
        yield from ((label, function(item)) for label, item in chain(first, jobs))
        return
    # Unlike multiprocessing, loky neither forks a process that has threads nor runs the user's script again.
    with ProcessPoolExecutor(workers, timeout=IDLE_SECONDS) as pool:
        yield from _map_ahead(pool, 2 * workers, function, chain(first, jobs))


def _map_ahead(
    pool: Executor, ahead: int, function: Callable[[Item], Result], jobs: Iterable[tuple[Label, Item]]
) -> Iterator[tuple[Label, Result]]:
    running: deque[tuple[Label, Future[Result]]] = deque()
    for label, item in jobs:
        running.append((label, pool.submit(function, item)))
        if len(running) > ahead:
            label, future = running.popleft()
            yield label, future.result()
    for label, future in running:
        yield label, future.result()

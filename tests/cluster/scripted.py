"""Work that a test scripts tile by tile, and runners whose workers all lie in this process."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

import dask.config

from dscan.cluster.dask_cluster import start_scheduler
from dscan.cluster.dask_runner import DaskRunner
from dscan.cluster.keys import new_key
from dscan.cluster.network import NO_PAGES, Network, WorkerWithoutWeb, private_scratch
from dscan.cluster.roster import Staffing
from dscan.cluster.thread_runner import ThreadRunner
from dscan.cluster.work import Limits, Offer, TaskResult
from dscan.cluster.worker import worker_arguments
from dscan.tiles import Grid
from tests.helpers import wait_until

_scripts = {}


def band(rows, width):
    """Return a grid in which each block is paired with itself and the next `width` - 1."""
    return Grid([(0, block, block, block + width) for block in range(rows)])


def numbers_of(tiles):
    return [number for span in tiles.numbers.to_list() for number in range(*span)]


@dataclass(eq=False)
class ScriptedWork:
    """Each task's state is its tiles' numbers. Unpickling gives the very same object."""

    before_task: Callable = lambda numbers, checkpoint: None
    begun: list = field(default_factory=list)
    """The numbers of the tiles that workers have begun, with repeats."""
    opened: list = field(default_factory=list)
    floor = 0.0

    def __reduce__(self):
        _scripts[id(self)] = self
        return _find_script, (id(self),)

    def open(self, resources):
        self.opened.append(_OpenScript(self, Offer(threads=resources.threads)))
        return self.opened[-1]


def _find_script(key):
    return _scripts[key]


@dataclass
class _OpenScript:
    work: ScriptedWork
    offer: Offer
    is_closed: bool = False

    def run(self, tiles, floor, checkpoint):
        numbers = numbers_of(tiles)
        self.work.begun.extend(numbers)
        self.work.before_task(numbers, checkpoint)
        return TaskResult(len(numbers), numbers)

    def close(self):
        self.is_closed = True


def hang(checkpoint):
    """Block the calling task until its run stops it."""
    wait_until(checkpoint)


def once_at(number, action):
    """Return a `before_task` that calls `action(checkpoint)` in the first task with that tile."""
    first = threading.Lock()

    def before_task(numbers, checkpoint):
        if number in numbers and first.acquire(blocking=False):
            action(checkpoint)

    return before_task


@contextmanager
def on_threads(workers):
    """Yield a `ThreadRunner` with so many workers of one thread."""
    with closing(ThreadRunner([(1, None)] * workers, Limits())) as runner:
        yield runner


@contextmanager
def on_dask(workers):
    """Yield a `DaskRunner` with so many workers of one thread, on loopback."""
    with ExitStack() as stack:
        network = Network(stack.enter_context(private_scratch()), new_key())
        client, scheduler = stack.enter_context(start_scheduler(network))

        async def start_worker():
            return await WorkerWithoutWeb(scheduler, **worker_arguments(network, 1))

        for _ in range(workers):
            with dask.config.set(NO_PAGES):
                stack.callback(client.sync, client.sync(start_worker).close)
        yield DaskRunner(client, Limits(), Staffing(expected=workers))

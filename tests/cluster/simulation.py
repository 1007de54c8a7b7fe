"""The real feeder over simulated workers, in simulated time."""

import heapq
import itertools
import math
import random
from concurrent.futures import Future
from types import SimpleNamespace

from dscan.cluster.feeder import Feeder
from dscan.cluster.roster import Staffing
from dscan.cluster.slot import TimedResult, WorkerReport
from dscan.cluster.transport import Transport
from dscan.cluster.work import Offer, TaskResult


class SimulatedWorkers(Transport):
    """Workers of one thread each, which run their tasks in turn."""

    def __init__(self, speeds, height=16, jitter=0.0, feeding_seconds=0.0, first_hangs_at=math.inf):
        """Make workers with `speeds` in tiles a second, which vary by the fraction `jitter`.

        Each task takes the submitting process `feeding_seconds`, and as long to reach its worker.
        """
        super().__init__()
        self._speeds = {str(number): speed for number, speed in enumerate(speeds)}
        self._offer = Offer(threads=1, height=height)
        self._jitter = jitter
        self._feeding_seconds = feeding_seconds
        self._first_hangs_at = first_hangs_at
        self._free_at = dict.fromkeys(self._speeds, 0.0)
        self._events = []
        self._event_numbers = itertools.count()
        self._random = random.Random(0)
        self._time = 0.0

    def now(self):
        return self._time

    def watch_workers(self, handle):
        handle(set(self._speeds))

    def open_work(self, address, handle):
        self._answer_at(self._time, address, handle, WorkerReport(self._offer, 1, ""))

    def run_task(self, address, tiles, floor, handle):
        """Work out when the task would end, and answer then, unless its worker hangs."""
        self._time += self._feeding_seconds
        seconds = len(tiles) / self._speeds[address]
        seconds *= 1 + self._random.uniform(-self._jitter, self._jitter)
        end = max(self._time + self._feeding_seconds, self._free_at[address]) + seconds
        self._free_at[address] = end
        if address != "0" or end < self._first_hangs_at:
            self._answer_at(end, address, handle, TimedResult(TaskResult(0, None), seconds))

    def _answer_at(self, time, address, handle, value):
        answer = Future()
        self._expect(answer, address, handle)
        heapq.heappush(self._events, (time, next(self._event_numbers), answer, value))

    def wait(self, seconds):
        """Advance the time to the next answer, or by `seconds`, and handle all that are due."""
        next_event = self._events[0][0] if self._events else math.inf
        self._time = max(self._time, min(self._time + seconds, next_event))
        assert self._time < 1000, "the run does not end"
        while self._events and self._events[0][0] <= self._time:
            *_, answer, value = heapq.heappop(self._events)
            answer.set_result(value)
        super().wait(0)

    def close(self):
        self._events.clear()

    def seconds_for(self, grid, most_out=None, in_order=False):
        """Run all tiles of `grid`, and return the simulated time that it took."""
        work = SimpleNamespace(floor=0.0)
        feeder = Feeder(self, Staffing(), work, grid.all(), most_out, in_order)
        assert sum(len(task.tiles) for tasks in feeder.run() for task in tasks) == len(grid)
        return self._time

"""The functions that run on a worker."""

import os
import socket
import threading
import time
import traceback
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from dask.system import CPU_COUNT
from distributed import get_worker

from dscan.cluster.work import Limits, Offer, OpenWork, TaskResult, Work
from dscan.fs import unique
from dscan.kernels.choice import start_kernels
from dscan.machine import seams
from dscan.machine.gpus import Gpu
from dscan.machine.resources import Resources, available_memory
from dscan.messages.errors import DscanError
from dscan.tiles import Rectangle

P = ParamSpec("P")
T = TypeVar("T")

# Dask pauses a worker at 80% of its memory limit.
_SHARE_OF_LIMIT = 0.7
# A submitter that was killed never closes its work, so only the latest few are kept.
_SLOTS_KEPT = 16


class _Slot:
    """A worker's copy of some work. It is closed when it is unwanted and its tasks have ended."""

    def __init__(self, work: OpenWork) -> None:
        self._work = work
        self._turns = threading.Semaphore(work.offer.threads)
        self._lock = threading.Lock()
        self._running, self._wanted = 0, True

    def run(self, tiles: Rectangle, floor: float) -> tuple[TaskResult, float] | None:
        with self._turns:
            with self._lock:
                if not self._wanted:
                    return None
                self._running += 1
            try:
                started = time.perf_counter()
                for _ in range(seams.runs_of_a_task):
                    result = self._work.run(tiles, floor, self._checkpoint)
                return result, time.perf_counter() - started
            except Exception:
                if self._wanted:
                    raise
                return None
            finally:
                with self._lock:
                    self._running -= 1
                    self._close_if_idle()

    def release(self) -> None:
        with self._lock:
            self._wanted = False
            self._close_if_idle()

    def _checkpoint(self) -> None:
        # Dask cannot stop a running task.
        if not self._wanted:
            raise DscanError("The scan has stopped.")

    def _close_if_idle(self) -> None:
        if not self._wanted and not self._running:
            self._work.close()


# By address, since several workers can share a process, and then by feeder.
_slots: dict[str, OrderedDict[str, _Slot]] = {}

local_results: dict[tuple[str, int], dict[str, TaskResult]] = {}
"""By feeder and process ID. A worker in the submitting process leaves its results here, and sends
only their keys, which spares large ones two trips through sockets."""

own_gpus: dict[str, Gpu | bool] = {}
"""The card of each GPU worker in this process, by worker ID. True means its first visible card."""


def _with_plain_errors(function: Callable[P, T]) -> Callable[P, T]:
    """A task whose error Dask cannot send never ends, so only the kind and the words travel."""

    @wraps(function)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> T:
        plain: Exception
        try:
            return function(*arguments, **keywords)
        except DscanError as error:
            plain = type(error)(str(error))
        except OSError as error:
            plain = OSError(str(error))
        except MemoryError:
            plain = MemoryError()
        except Exception as error:
            plain = RuntimeError(f"{type(error).__name__}: {error}")
            plain.add_note(traceback.format_exc())
        raise plain

    return guarded


def resources(limits: Limits) -> Resources:
    """Of the worker that calls this, or of this machine if none does."""
    try:
        worker = get_worker()
    except ValueError:
        return Resources(CPU_COUNT, limits.memory or available_memory())
    own = worker.memory_manager.memory_limit
    bounds = [bound for bound in (limits.memory, own and int(own * _SHARE_OF_LIMIT)) if bound]
    # Nothing else marks a dask-cuda worker: it is of Dask's own class, and has no resources.
    gpu = any(type(one).__module__.startswith("dask_cuda.") for one in worker.plugins.values())
    return Resources(
        worker.state.nthreads,
        min(bounds, default=0) or available_memory(),
        limits.gpus and own_gpus.get(worker.id, gpu),
        limits.needs_gpu,
    )


@_with_plain_errors
def set_up(feeder: str, work: Work, limits: Limits) -> tuple[Offer, int, str]:
    """The worker's offer, the threads that it has, and a name that people can find it by."""
    own = resources(limits)
    start_kernels(own.gpu)
    opened = work.open(own)
    slots = _slots.setdefault(get_worker().address, OrderedDict())
    slots[feeder] = _Slot(opened)
    while len(slots) > _SLOTS_KEPT:
        slots.popitem(last=False)[1].release()
    return opened.offer, own.threads, f"process {os.getpid()} on {socket.gethostname()}"


@_with_plain_errors
def run(feeder: str, tiles: Rectangle, floor: float) -> tuple[TaskResult | str, float] | None:
    """The task's result and seconds; None if this worker is not set up, as after a restart."""
    slot = _slots.get(get_worker().address, OrderedDict()).get(feeder)
    answer = slot.run(tiles, floor) if slot else None
    if answer is None or (local := local_results.get((feeder, os.getpid()))) is None:
        return answer
    local[key := unique()] = answer[0]
    return key, answer[1]


def release(feeder: str, dask_worker: Any) -> None:
    with suppress(KeyError):
        _slots[dask_worker.address].pop(feeder).release()

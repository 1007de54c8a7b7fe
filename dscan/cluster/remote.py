"""The functions that run on a Dask worker. Importing this module does not import Dask."""

import sys
import traceback
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from dscan.cluster.slot import TimedResult, WorkerReport, WorkSlot
from dscan.cluster.work import Limits, Work
from dscan.machine.cores import core_count
from dscan.machine.gpus import Gpu
from dscan.machine.resources import Resources, available_memory
from dscan.messages.errors import DscanError
from dscan.tiles import Rectangle

P = ParamSpec("P")
T = TypeVar("T")

# Dask pauses a worker at 80% of its memory limit.
_SHARE_OF_LIMIT = 0.7
# A submitter that was killed never releases its work, so only the latest few are kept.
_SLOTS_KEPT = 16

# By the worker's address, since several workers can share a process, and then by the work's ID.
_slots: defaultdict[str, OrderedDict[str, WorkSlot]] = defaultdict(OrderedDict)

worker_gpus: dict[str, Gpu | bool] = {}
"""The card of each GPU worker in this process, by worker ID. True means its first visible card."""


def _with_plain_errors(function: Callable[P, T]) -> Callable[P, T]:
    """Make `function` raise only errors that Dask can send. A task with any other never ends."""

    @wraps(function)
    def call_with_plain_errors(*arguments: P.args, **keywords: P.kwargs) -> T:
        """Call the function, and replace its error by one with only the kind and the message."""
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

    return call_with_plain_errors


def _current_worker() -> Any:
    """Return the Dask worker whose task calls this, or None outside a task."""
    if "distributed" in sys.modules:
        from distributed import get_worker

        with suppress(ValueError):
            return get_worker()
    return None


def resources(limits: Limits) -> Resources:
    """Return the resources of the Dask worker that calls this, or of this machine if none does."""
    worker = _current_worker()
    if worker is None:
        return Resources(core_count(), limits.memory or available_memory())
    dask_limit = int((worker.memory_manager.memory_limit or 0) * _SHARE_OF_LIMIT)
    bounds = [bound for bound in (limits.memory, dask_limit) if bound]
    # Nothing else marks a dask-cuda worker: it is of Dask's own class, and has no resources.
    modules = [type(plugin).__module__ for plugin in worker.plugins.values()]
    is_of_dask_cuda = any(module.startswith("dask_cuda.") for module in modules)
    return Resources(
        worker.state.nthreads,
        min(bounds) if bounds else available_memory(),
        limits.gpus and worker_gpus.get(worker.id, is_of_dask_cuda),
        limits.needs_gpu,
    )


@_with_plain_errors
def open_work(work_id: str, work: Work, limits: Limits) -> WorkerReport:
    """Open `work` on this worker, and keep it under `work_id` for the tasks that follow."""
    slot = WorkSlot(work, resources(limits))
    slots = _slots[_current_worker().address]
    slots[work_id] = slot
    while len(slots) > _SLOTS_KEPT:
        _, oldest = slots.popitem(last=False)
        oldest.release()
    return slot.report


@_with_plain_errors
def run_task(work_id: str, tiles: Rectangle, floor: float) -> TimedResult | None:
    """Run a task on this worker. Return None if it lacks the work, as after a restart."""
    slot = _slots[_current_worker().address].get(work_id)
    return slot.run(tiles, floor) if slot else None


def release_work(work_id: str, dask_worker: Any) -> None:
    """Stop a piece of work's tasks on this worker, and close it. Dask fills in `dask_worker`."""
    if slot := _slots[dask_worker.address].pop(work_id, None):
        slot.release()

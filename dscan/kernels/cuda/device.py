"""All that dscan asks of CuPy."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from dscan.arrays import Array, Bits
from dscan.kernels.cuda import disk_cache
from dscan.kernels.cuda.program import Program
from dscan.messages.errors import GPU_EXTRA, DscanError


class Card(NamedTuple):
    """What CUDA says of a GPU."""

    name: str
    capability: int
    """80 for sm_80."""
    memory: int
    multiprocessors: int
    is_exclusive: bool
    """Whether it serves only one process at a time."""


class CompileError(DscanError):
    """The compiler refuses a program, or the card's architecture."""


def _cupy() -> Any:
    """Import CuPy, or raise an error that says how to install it."""
    try:
        import cupy
    except ImportError as error:
        raise DscanError(f"CuPy cannot be imported. {GPU_EXTRA}") from error
    return cupy


class Compiler:
    """NVRTC, which needs no card. CuPy's own use of it cannot ask for sm_90a."""

    def __init__(self) -> None:
        cupy = _cupy()
        self._nvrtc = cupy.cuda.nvrtc
        try:
            major, minor = self._nvrtc.getVersion()
        except (RuntimeError, OSError) as error:
            raise DscanError(f"CUDA's compiler cannot be loaded ({error}). {GPU_EXTRA}") from error
        self.version = f"NVRTC {major}.{minor}, CuPy {cupy.__version__}"

    def code(self, program: Program, capability: int) -> bytes:
        """Return a program's compiled code from the disk cache, compiling it the first time."""
        key = disk_cache.digest(program.source, program.options, capability, self.version)
        name = f"code/{key}"
        code = disk_cache.read(name)
        if code is None:
            code, _ = self.compile(program, capability)
            disk_cache.write(name, code)
        return code

    def compile(self, program: Program, capability: int, *options: str) -> tuple[bytes, str]:
        """Compile `program` for a card, and return the code and the compiler's log."""
        nvrtc = self._nvrtc
        # The driver finishes PTX for a card that the compiler does not know, provided that the PTX
        # is of an earlier architecture.
        usable = [known for known in nvrtc.getSupportedArchs() if known <= capability]
        if not usable:
            raise CompileError(
                f"sm_{capability} is too old for {self.version}, and needs CUDA 12. In a clone of "
                "dscan and a new environment, run: pip install '.[cu12]'"
            )
        is_known = capability in usable
        target = f"sm_{capability}{program.suffix}" if is_known else f"compute_{max(usable)}"
        handle = nvrtc.createProgram(program.source, "kernel.cu", (), ())
        try:
            nvrtc.compileProgram(handle, (*program.options, f"-arch={target}", *options))
            code = nvrtc.getCUBIN(handle) if is_known else nvrtc.getPTX(handle)
            # CuPy drops the last byte, as it would from text.
            return code + b"\0", nvrtc.getProgramLog(handle)
        except nvrtc.NVRTCError as error:
            # Any other is the machine's fault, such as a library that is missing, and may pass.
            is_ours = "COMPILATION" in str(error) or "INVALID_OPTION" in str(error)
            log = nvrtc.getProgramLog(handle).strip() or str(error)
            raise (CompileError if is_ours else DscanError)(log) from error
        finally:
            nvrtc.destroyProgram(handle)


class Queue:
    """Work that the GPU does in order, and beside that of other queues."""

    def __init__(self, cupy: Any, pool: Any, is_urgent: bool) -> None:
        self._cupy = cupy
        self._pool = pool
        self._stream = cupy.cuda.Stream(non_blocking=True, priority=-is_urgent)
        # Waiting on the stream itself would spin on a core.
        self._event = cupy.cuda.Event(block=True, disable_timing=True)
        self._in_use: list[Any] = []

    def empty(self, shape: tuple[int, ...], dtype: type = np.int32) -> Any:
        """Allocate an array on the card. It lasts at least until the queue has been waited for."""
        with self._cupy.cuda.using_allocator(self._pool.malloc):
            array = self._cupy.empty(shape, dtype)
        self._in_use.append(array)
        return array

    def upload(self, source: Array, target: Any = None) -> Any:
        """Queue a copy from the host into `target`, or into a new array, and return that."""
        if target is None:
            target = self.empty(source.shape, source.dtype.type)
        # From pinned memory, and from any on Grace Hopper, the card reads only later.
        self._in_use.append(source)
        target.set(source, stream=self._stream)
        return target

    def launch(
        self, function: Any, grid: tuple[int, ...], threads: int, *arguments: Any, shared: int = 0
    ) -> None:
        """Queue a CUDA kernel, with `shared` bytes of dynamic shared memory."""
        function(grid, (threads,), arguments, shared, self._stream)

    def wait(self) -> None:
        """Block until all queued work is done."""
        self._event.record(self._stream)
        self._event.synchronize()
        self._in_use.clear()

    def download(self, array: Any) -> Array:
        """Copy an array from the card to the host."""
        copy: Array = array.get(stream=self._stream)
        return copy


class Device:
    """The card with this PCI bus ID, or CUDA's first. Its context is made when it is first used."""

    def __init__(self, bus_id: str | None = None) -> None:
        self._cupy = _cupy()
        self.compiler = Compiler()
        runtime = self._cupy.cuda.runtime
        try:
            self._number = runtime.deviceGetByPCIBusId(bus_id) if bus_id else 0
            facts = runtime.getDeviceProperties(self._number)
            self.bus_id: str = runtime.deviceGetPCIBusId(self._number)
            mode = runtime.deviceGetAttribute(runtime.cudaDevAttrComputeMode, self._number)
        except RuntimeError as error:
            raise DscanError(
                f"CUDA does not find the GPU ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES, "
                "and that the driver is new enough for the installed CuPy."
            ) from error
        self.card = Card(
            facts["name"].decode(),
            10 * facts["major"] + facts["minor"],
            facts["totalGlobalMem"],
            facts["multiProcessorCount"],
            is_exclusive=mode != 0,
        )
        # Importing cudf makes RMM CuPy's allocator, whose memory is ready only for the current
        # stream. dscan's streams do not wait for that one, and its budget must see what is unused.
        self._pool = self._cupy.cuda.MemoryPool()
        self._modules: dict[Program, Any] = {}
        self._functions: dict[tuple[Program, str], Any] = {}
        self._idle: dict[bool, deque[Queue]] = {False: deque(), True: deque()}
        self._lock = threading.Lock()

    def _make_current(self) -> None:
        """Make this card the calling thread's current one."""
        # Each thread has its own choice of card. It is not set back afterwards, since choosing a
        # card makes a context on it.
        self._cupy.cuda.runtime.setDevice(self._number)

    @contextmanager
    def queue(self, is_urgent: bool = False) -> Iterator[Queue]:
        """Lend the calling thread a queue, and wait for it at the end. Urgent work goes first."""
        self._make_current()
        try:
            queue = self._idle[is_urgent].pop()
        except IndexError:
            queue = Queue(self._cupy, self._pool, is_urgent)
        try:
            yield queue
        finally:
            self._make_current()
            queue.wait()
            self._idle[is_urgent].append(queue)

    @contextmanager
    def array_module(self) -> Iterator[Any]:
        """Lend the calling thread CuPy itself, whose arrays then lie in this card's pool."""
        self._make_current()
        with self._cupy.cuda.using_allocator(self._pool.malloc):
            yield self._cupy

    def pinned(self, shape: tuple[int, ...]) -> Bits:
        """Allocate a byte array in pinned host memory, which the card reads directly."""
        self._make_current()
        size = math.prod(shape)
        memory = self._cupy.cuda.alloc_pinned_memory(max(1, size))
        return np.frombuffer(memory, np.uint8, size).reshape(shape)

    @staticmethod
    def address(array: Any) -> int:
        """Return an array's address on the card."""
        return int(array.data.ptr)

    def function(self, program: Program, name: str, most_shared: int = 0) -> Any:
        """Return a program's CUDA kernel, loading it the first time.

        `most_shared` is the dynamic shared memory that any of its launches may ask for.
        """
        cuda = self._cupy.cuda
        with self._lock:
            if (program, name) not in self._functions:
                self._make_current()
                if program not in self._modules:
                    module = cuda.Module()
                    module.load(self.compiler.code(program, self.card.capability))
                    self._modules[program] = module
                function = self._modules[program].get_function(name)
                if most_shared:
                    attribute = cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                    cuda.driver.funcSetAttribute(function.ptr, attribute, most_shared)
                self._functions[program, name] = function
            return self._functions[program, name]

    def free_memory(self) -> int:
        """Return the card's free bytes, counting those that lie unused in dscan's pool."""
        self._make_current()
        return int(self._cupy.cuda.runtime.memGetInfo()[0] + self._pool.free_bytes())

    def release(self) -> None:
        """Give unused memory, on the card and pinned, back to the driver."""
        self._make_current()
        self._pool.free_all_blocks()
        self._cupy.get_default_pinned_memory_pool().free_all_blocks()

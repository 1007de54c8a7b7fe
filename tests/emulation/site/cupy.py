"""Stands in for CuPy, and runs the CUDA source that it is given on the CPU.

A stream does its work only when it is waited for, and freed memory is spoilt, so host code that
forgets to wait or to keep an array gets wrong answers. The EMULATED variable has its settings.
"""

import contextlib
import fcntl
import functools
import hashlib
import importlib.util
import json
import os
import sys
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from dscan.kernels import trial
from dscan.kernels.cuda import checking

SETTINGS = SimpleNamespace(
    **{"sanitize": False, "faults": [], "nvrtc": [13, 0], "log": None, "exclusive": None}
    | {"time_limit": None, "multiprocessors": 1, "architectures": [75, 80, 90, 100], "failures": {}}
    | {"compares": True, "cublas": "sound"}
    | json.loads(os.environ["EMULATED"])
)
"""`faults` has names from faults.py. `log` is a file that gets a line for each import, compilation
and context. `exclusive` is a file whose lock stands for a card's only context.
`architectures` are those that the compiler knows. `failures` has one of faults.py's FAILURES for
some engines. Unless it `compares`, the check only launches and times an engine, which is quick.
`cublas` is "sound", "missing" or "wrong"."""


def _load(name):
    path = Path(__file__).parents[1] / f"{name}.py"
    specification = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


_compiler, _faults = _load("compiler"), _load("faults")

# Code and verdicts that dscan keeps on disk are then never taken for those of other settings.
_behaviour = [SETTINGS.faults, SETTINGS.failures, SETTINGS.sanitize, SETTINGS.architectures]
__version__ = hashlib.sha256(repr(_behaviour).encode()).hexdigest()[:8]

# The real size would take seconds here.
trial.VARIANTS, trial.SECONDS = min(trial.VARIANTS, 32), 0.01
checking.RUNNING_SECONDS = SETTINGS.time_limit or checking.RUNNING_SECONDS
if not SETTINGS.compares and hasattr(check := sys.modules["__main__"], "check_all"):
    check._compare = lambda *_: None
    check.check_under_load = lambda kernel, _, screen, __: trial.measure(kernel, screen)

calls = set()
"""The name, the number of arguments and the keywords of each call."""
usage = SimpleNamespace(
    launches=0, patches=0, packs=0, now=0, peak=0, pooled=0, foreign=0, from_pinned=0, uploaded=0
)
"""`launches` are those of scans, and `patches` their thread blocks that did not return at once.
From `now` on they are bytes: `pooled` lie unused in a pool, and `foreign` were asked of whatever
allocator the process has given CuPy, such as RMM."""
engines = set()
"""Those whose scans have run."""
_lock, _current, _contexts = threading.RLock(), threading.local(), {}
_pinned = weakref.WeakValueDictionary()
_failures = _faults.Failures(SETTINGS.failures)


def _log(event):
    if SETTINGS.log:
        with open(SETTINGS.log, "a") as log:
            log.write(f"{os.getpid()} {event}\n")


_log("import")


def api(name):
    def decorate(function):
        @functools.wraps(function)
        def recorded(*arguments, **keywords):
            calls.add((name, len(arguments), tuple(keywords)))
            return function(*arguments, **keywords)

        return recorded

    return decorate


def _visible():
    """The machine's cards that CUDA numbers, in its order."""
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not names:
        return list(range(SETTINGS.gpus))
    return [int(name if name.isdigit() else name[4]) for name in names.split(",")]


def _context():
    """As in CUDA, a thread that has chosen no card uses the first."""
    _failures.raise_sticky_error()
    card = _visible()[getattr(_current, "device", 0)]
    with _lock:
        if card not in _contexts:
            holder = SETTINGS.exclusive and open(SETTINGS.exclusive, "w")  # noqa: SIM115
            try:
                if holder:
                    fcntl.flock(holder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RuntimeError("CUDA-capable device(s) is/are busy or unavailable") from None
            _contexts[card] = holder
            _log(f"context {card}")
    return card


def end_process():
    """Give up the contexts, as the end of this process would."""
    for holder in filter(None, _contexts.values()):
        holder.close()


class Stream:
    @api("cuda.Stream.__init__")
    def __init__(self, non_blocking, priority):
        self.work, self.card = [], _context()

    def add(self, work):
        assert self.card == _context()
        self.work.append(work)

    def drain(self):
        with _lock:
            while self.work:
                self.work.pop(0)()


class Event:
    @api("cuda.Event.__init__")
    def __init__(self, block, disable_timing):
        _context()

    @api("cuda.Event.record")
    def record(self, stream):
        self._stream = stream

    @api("cuda.Event.synchronize")
    def synchronize(self):
        self._stream.drain()


class ndarray:
    def __init__(self, host, owner=None):
        self._host, self._owner = host, owner

    @property
    @api("ndarray.data")
    def data(self):
        calls.add(("cuda.MemoryPointer.ptr", 1, ()))
        return SimpleNamespace(ptr=self._host.ctypes.data)

    @api("ndarray.__len__")
    def __len__(self):
        return len(self._host)

    @api("ndarray.__getitem__")
    def __getitem__(self, rows):
        # Anything else would have CuPy run a kernel of its own, on another stream.
        assert isinstance(rows, slice)
        assert rows.step is None
        return ndarray(self._host[rows], self)

    @api("ndarray.set")
    def set(self, array, stream):
        assert (array.shape, array.dtype) == (self._host.shape, self._host.dtype)
        assert array.flags.c_contiguous
        usage.uploaded += array.nbytes
        usage.from_pinned += array.nbytes * (array.ctypes.data in _pinned)
        host, source = self._host, weakref.ref(array)
        stream.add(lambda: np.copyto(host, source()))

    @api("ndarray.get")
    def get(self, stream):
        stream.drain()
        return self._host.copy()


class MemoryPool:
    """It keeps what has been freed, but only as a number of bytes."""

    @api("cuda.MemoryPool.__init__")
    def __init__(self):
        pass

    @api("cuda.MemoryPool.malloc")
    def malloc(self, size):
        usage.pooled = max(0, usage.pooled - size)

    @api("cuda.MemoryPool.free_bytes")
    def free_bytes(self):
        return usage.pooled

    @api("cuda.MemoryPool.free_all_blocks")
    def free_all_blocks(self):
        usage.pooled = 0


@api("cuda.using_allocator")
@contextlib.contextmanager
def _using_allocator(allocator):
    _current.allocator = allocator
    try:
        yield
    finally:
        _current.allocator = None


def _free(host, is_pooled):
    host.fill(0xA5)
    usage.now -= host.nbytes
    if is_pooled:
        usage.pooled += host.nbytes


@api("empty")
def empty(shape, dtype):
    _context()
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if usage.now + size > SETTINGS.memory:
        raise MemoryError(f"Out of memory allocating {size:,} bytes")
    allocator = getattr(_current, "allocator", None)
    if allocator:
        allocator(size)
    else:
        usage.foreign += size
    usage.now += size
    usage.peak = max(usage.peak, usage.now)
    host = np.full(size, 0xA5, np.uint8)
    array = ndarray(host.view(dtype).reshape(shape))
    weakref.finalize(array, _free, host, bool(allocator))
    return array


class _ComputedArray:
    """An array for CuPy's arithmetic. As on a card, it does not mix with NumPy's arrays."""

    __array_ufunc__ = None

    def __init__(self, host):
        self._host = host
        self._card = _context()
        if not getattr(_current, "allocator", None):
            usage.foreign += host.nbytes

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def _operand(self, other):
        """Return the values of another array on the same card, or a plain number."""
        if isinstance(other, int | float):
            return other
        if not isinstance(other, _ComputedArray):
            raise TypeError(f"Unsupported type {type(other)}")
        assert self._card == other._card == _context()
        return other._host

    @property
    def T(self):
        return _ComputedArray(self._host.T)

    def __getitem__(self, slices):
        assert all(isinstance(part, slice) for part in slices)
        return _ComputedArray(self._host[slices])

    def reshape(self, *shape):
        return _ComputedArray(self._host.reshape(shape))

    def take(self, indices, axis):
        return _ComputedArray(self._host.take(self._operand(indices), axis))

    def __add__(self, other):
        return _ComputedArray(self._host + self._operand(other))

    def __iadd__(self, other):
        self._host += self._operand(other)
        return self

    def __mul__(self, other):
        return _ComputedArray(self._host * self._operand(other))

    __rmul__ = __mul__

    def __matmul__(self, other):
        if SETTINGS.cublas == "missing":
            raise ImportError("libcublas.so.13: cannot open shared object file")
        _log("product")
        product = self._host @ self._operand(other)
        return _ComputedArray(-product if SETTINGS.cublas == "wrong" else product)


def asarray(array):
    return _ComputedArray(np.array(array))


def arange(stop):
    return _ComputedArray(np.arange(stop))


def asnumpy(array):
    return array._host.copy()


@api("cuda.alloc_pinned_memory")
def _alloc_pinned(size):
    _context()
    memory = np.full(size, 0xA5, np.uint8)
    _pinned[memory.ctypes.data] = memory
    return memory


def _code(program):
    engine = _faults.engine_of(program.source)
    return json.dumps([str(program.path), program.architecture, engine]).encode()


class nvrtc:
    """The code that it gives is a line of JSON, which names a library."""

    class NVRTCError(RuntimeError):
        pass

    @api("cuda.nvrtc.getVersion")
    def getVersion():
        return tuple(SETTINGS.nvrtc)

    @api("cuda.nvrtc.getSupportedArchs")
    def getSupportedArchs():
        return tuple(SETTINGS.architectures)

    @api("cuda.nvrtc.createProgram")
    def createProgram(source, name, headers, names):
        return SimpleNamespace(source=source, log="")

    @api("cuda.nvrtc.compileProgram")
    def compileProgram(program, options):
        _log("compile")
        (target,) = (option.partition("_")[2] for option in options if option.startswith("-arch="))
        program.architecture = int(target.rstrip("a"))
        if program.architecture not in SETTINGS.architectures:
            raise nvrtc.NVRTCError("NVRTC_ERROR_INVALID_OPTION")
        try:
            _failures.at("compile", _faults.engine_of(program.source), _compiler.CompileError)
            program.path = _compiler.build(
                program.source, target, Path(SETTINGS.cache), SETTINGS.sanitize
            )
        except _compiler.CompileError as error:
            program.log = str(error)
            raise nvrtc.NVRTCError("NVRTC_ERROR_COMPILATION") from error

    @api("cuda.nvrtc.getCUBIN")
    def getCUBIN(program):
        return _code(program)

    @api("cuda.nvrtc.getPTX")
    def getPTX(program):
        return _code(program)

    @api("cuda.nvrtc.getProgramLog")
    def getProgramLog(program):
        return program.log

    @api("cuda.nvrtc.destroyProgram")
    def destroyProgram(program):
        pass


class Module:
    @api("cuda.Module.load")
    def load(self, code):
        self._path, architecture, self._engine = json.loads(code.rstrip(b"\0"))
        self._card = _context()
        if architecture > SETTINGS.sm:
            raise RuntimeError("CUDA_ERROR_NO_BINARY_FOR_GPU: no kernel image is available")
        _failures.at("load", self._engine)

    @api("cuda.Module.get_function")
    def get_function(self, name):
        return Function(_compiler.Kernel(self._path, name), name, self._card, self._engine)


def _by_address(arguments):
    return [value.ctypes.data if isinstance(value, np.ndarray) else value for value in arguments]


class Function:
    def __init__(self, kernel, name, card, engine):
        self._kernel, self._name, self._card, self._engine = kernel, name, card, engine
        self.most_shared = 48 << 10

    @property
    @api("cuda.Function.ptr")
    def ptr(self):
        return self

    @api("cuda.Function.__call__")
    def __call__(self, grid, block, args, shared_mem, stream):
        assert all(type(size) is int for size in (*grid, *block, shared_mem))
        _failures.at("launch", self._engine)
        assert shared_mem <= self.most_shared
        assert self._card == stream.card
        assert self._kernel.parameters == "".join(
            "P" if isinstance(value, ndarray | np.uint64) else value.dtype.char for value in args
        )
        hosts = [value._host if isinstance(value, ndarray) else value for value in args]
        # Only a faulty launch holds on to its arrays, so that a sanitizer sees one that was freed.
        held = hosts if SETTINGS.faults else _by_address(hosts)

        def run(arguments, switches=0):
            values = [np.array(value) for value in _by_address(arguments)]
            return self._kernel.launch(grid, *block, shared_mem, values, switches)

        def launch():
            _failures.at("run", self._engine)
            if SETTINGS.faults:
                busy = _faults.launch_with(SETTINGS, self._name, grid, held, run)
            else:
                busy = run(held)
            usage.packs += self._name == "pack"
            if self._name == "scan":
                engines.add(self._engine)
                usage.launches += 1
                usage.patches += busy

        stream.add(launch)


class driver:
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8

    @api("cuda.driver.funcSetAttribute")
    def funcSetAttribute(function, attribute, value):
        assert attribute == driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        assert value <= 227 << 10
        function.most_shared = value


class runtime:
    cudaDevAttrComputeMode = 20

    @api("cuda.runtime.deviceGetAttribute")
    def deviceGetAttribute(attribute, number):
        assert attribute == runtime.cudaDevAttrComputeMode
        return 3 if SETTINGS.exclusive else 0

    @api("cuda.runtime.deviceGetByPCIBusId")
    def deviceGetByPCIBusId(bus_id):
        card = int(bus_id.split(":")[1], 16) - 0xA0
        if card not in _visible():
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        return _visible().index(card)

    @api("cuda.runtime.deviceGetPCIBusId")
    def deviceGetPCIBusId(number):
        return f"0000:{0xA0 + _visible()[number]:02X}:00.0"

    @api("cuda.runtime.setDevice")
    def setDevice(number):
        _current.device = number
        _context()

    @api("cuda.runtime.getDeviceProperties")
    def getDeviceProperties(_):
        return {
            "name": b"Emulated GPU",
            "major": SETTINGS.sm // 10,
            "minor": SETTINGS.sm % 10,
            "totalGlobalMem": SETTINGS.memory,
            "multiProcessorCount": SETTINGS.multiprocessors,
        }

    @api("cuda.runtime.memGetInfo")
    def memGetInfo():
        _context()
        return SETTINGS.memory - usage.now - usage.pooled, SETTINGS.memory


class PinnedMemoryPool:
    @api("cuda.PinnedMemoryPool.free_all_blocks")
    def free_all_blocks(self):
        pass


@api("get_default_pinned_memory_pool")
def get_default_pinned_memory_pool():
    return PinnedMemoryPool()


cuda = SimpleNamespace(
    Stream=Stream,
    Event=Event,
    Module=Module,
    MemoryPool=MemoryPool,
    using_allocator=_using_allocator,
    alloc_pinned_memory=_alloc_pinned,
    driver=driver,
    nvrtc=nvrtc,
    runtime=runtime,
)

"""Stands in for CuPy, and runs the CUDA source that it is given on the CPU.

A stream does its work only when it is waited for, and freed memory is spoilt, so host code that
forgets to wait or to keep an array gets wrong answers. The EMULATED variable has its settings.
"""

import ctypes
import fcntl
import functools
import hashlib
import json
import os
import re
import subprocess
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from dscan.kernels import trial

SETTINGS = SimpleNamespace(
    **{"gpus": 1, "sm": 90, "memory": 10**9, "sanitize": False, "sabotage": []}
    | json.loads(os.environ["EMULATED"])
)
HERE = Path(__file__).parents[1]

# The real size would take seconds here.
trial.VARIANTS, trial.SECONDS = min(trial.VARIANTS, 64), 0.01

calls = set()
"""The name, the number of arguments and the keywords of each call."""
usage = SimpleNamespace(now=0, peak=0, launches=0, patches=0)
"""`patches` are the thread blocks that did not return at their first barrier."""
_lock, _current = threading.RLock(), threading.local()


def api(name):
    def decorate(function):
        @functools.wraps(function)
        def recorded(*arguments, **keywords):
            calls.add((name, len(arguments), tuple(keywords)))
            return function(*arguments, **keywords)

        return recorded

    return decorate


class Stream:
    @api("cuda.Stream.__init__")
    def __init__(self, non_blocking):
        self.work = []

    @api("cuda.Stream.__enter__")
    def __enter__(self):
        _current.stream = self

    @api("cuda.Stream.__exit__")
    def __exit__(self, *_):
        del _current.stream

    def drain(self):
        with _lock:
            while self.work:
                self.work.pop(0)()


class Event:
    @api("cuda.Event.__init__")
    def __init__(self, block, disable_timing):
        pass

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
        host, source = self._host, weakref.ref(array)
        stream.work.append(lambda: np.copyto(host, source()))

    @api("ndarray.get")
    def get(self, stream):
        stream.drain()
        return self._host.copy()


def _free(host):
    host.fill(0xA5)
    usage.now -= host.nbytes


@api("empty")
def empty(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if usage.now + size > SETTINGS.memory:
        raise MemoryError(f"Out of memory allocating {size:,} bytes")
    usage.now += size
    usage.peak = max(usage.peak, usage.now)
    host = np.full(size, 0xA5, np.uint8)
    array = ndarray(host.view(dtype).reshape(shape))
    weakref.finalize(array, _free, host)
    return array


def _as_call(statement):
    text = "".join(re.findall(r'"([^"]*)"', statement[1]))
    operands = re.findall(r'"\+?[rln]"\(([^()]*)\)', statement[2])
    instruction, _, places = text.rstrip(";").partition(" ")
    words = re.findall(r"%?\d+", places)
    arguments = [operands[int(word[1:])] if word[0] == "%" else word for word in words]
    return f"ptx_{instruction.replace('.', '_')}({', '.join(arguments)});"


def _built(text, suffix, *flags):
    """Compiled once for all processes."""
    parts = [text, *map(str, flags), (HERE / "cuda.h").read_text()]
    target = Path(SETTINGS.cache, hashlib.sha256(repr(parts).encode()).hexdigest()[:20] + suffix)
    with open(f"{target}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            command = ["g++", "-std=c++17", "-fPIC", "-march=native", "-fno-strict-aliasing"]
            command += [f"-I{HERE}", "-fno-gnu-unique", "-fno-semantic-interposition", *flags]
            environment = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
            command += ["-xc++", "-", "-o", f"{target}.new"]
            subprocess.run(command, input=text.encode(), check=True, env=environment)
            os.replace(f"{target}.new", target)
    return target


class RawModule:
    @api("RawModule")
    def __init__(self, code, options):
        self._code = re.sub(r'asm volatile\(((?:\s*"[^"]*")+)([^;]*);', _as_call, code)
        for old, new in SETTINGS.sabotage:
            self._code = self._code.replace(old, new)

    @api("RawModule.get_function")
    def get_function(self, name):
        threads = _built((HERE / "threads.cpp").read_text(), ".o", "-O2", "-c")
        flags = ["-O2", "-shared", "-Wl,-Bsymbolic", f"-D__CUDA_ARCH__={SETTINGS.sm}0", threads]
        if SETTINGS.sanitize:
            # The sanitizer cannot follow fibers from stack to stack; UBSan checks those arrays.
            flags += ["-fsanitize=address,bounds,alignment", "-fno-sanitize-recover=all"]
            flags += ["--param=asan-stack=0"]
        text = f'#include "cuda.h"\n{self._code}\nEXPORT_KERNEL({name})'
        return RawKernel(ctypes.CDLL(_built(text, ".so", *flags)))


class RawKernel:
    def __init__(self, library):
        library.parameters.restype = ctypes.c_char_p
        self._launch, self._parameters = library.launch, library.parameters().decode()

    @api("RawKernel.__call__")
    def __call__(self, grid, block, args):
        assert all(type(size) is int for size in (*grid, *block))
        assert self._parameters == "".join(
            "P" if isinstance(value, ndarray) else value.dtype.char for value in args
        )
        values = [np.array(v._host.ctypes.data if isinstance(v, ndarray) else v) for v in args]

        def launch():
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            usage.launches += 1
            usage.patches += self._launch(*(*grid, 1)[:2], *block, pointers)

        _current.stream.work.append(launch)


@api("cuda.runtime.getDeviceCount")
def _count():
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = len(visible.split(",")) if visible else SETTINGS.gpus
    if not count:
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return count


@api("cuda.runtime.getDeviceProperties")
def _properties(_):
    return {
        "name": b"Emulated GPU",
        "major": SETTINGS.sm // 10,
        "minor": SETTINGS.sm % 10,
        "totalGlobalMem": SETTINGS.memory,
        "multiProcessorCount": 1,
    }


@api("cuda.runtime.memGetInfo")
def _memory():
    return SETTINGS.memory - usage.now, SETTINGS.memory


class MemoryPool:
    @api("cuda.MemoryPool.free_bytes")
    def free_bytes(self):
        return 0

    @api("cuda.MemoryPool.free_all_blocks")
    def free_all_blocks(self):
        pass


@api("get_default_memory_pool")
def get_default_memory_pool():
    return MemoryPool()


cuda = SimpleNamespace(
    Stream=Stream,
    Event=Event,
    runtime=SimpleNamespace(
        getDeviceCount=_count, getDeviceProperties=_properties, memGetInfo=_memory
    ),
)

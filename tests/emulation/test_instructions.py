"""The emulation itself, on small kernels that follow the PTX manual or break one of its rules."""

import os
import platform
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.emulation import compiler

CACHE = Path(__file__).parents[2] / "build" / "emulation"

# Each is a number in the source, so that one library serves for all of them.
MISTAKES = {
    "NO_FIRST_FENCE": "no wgmma.fence before the first",
    "WRITE_AFTER_FENCE": "no wgmma.fence between",
    "WRITE_WITHOUT_FENCE": "no wgmma.fence between",
    "WRITE_TOO_EARLY": "wrote to the accumulators",
    "NO_LAST_WAIT": "wgmma unfinished",
    "NO_WAIT_FOR_COPY": "where a bulk copy is under way",
    "EARLY_RELEASE": "changed under an unfinished wgmma",
    "NO_PROXY_FENCE": "between a write near",
    "NO_FENCE_AFTER_INIT": "between mbarrier.init and",
    "SWIZZLE": "swizzling",
    "OWN_DESCRIPTOR": "differ in a descriptor",
    "FAR_OPERAND": "outside dynamic shared memory",
    "LONE_WARP": "never came to",
    "NO_INIT": "not initialized",
    "NO_ARRIVALS": "arrival count is out of range",
    "EXTRA_ARRIVAL": "too many arrivals",
    "HUGE_TX_COUNT": "tx-count of the mbarrier",
    "TOO_MANY_BYTES": "deadlock",
    "TOO_FEW_BYTES": "bulk copy is under way",
    "CROOKED_COPY": "multiples of 16",
    "COPY_LEFT": "ended with a bulk copy",
    "GREEDY": "in setmaxnreg.inc",
    "GROW_DOWN": "cannot go from 168 to 160",
    "ARRIVE_TWICE": "again before it opened",
    "OTHER_COUNT": "disagree on the thread count",
    "STRAY_WRITE": "wrote outside dynamic shared memory",
}
NUMBERS = {name: i for i, name in enumerate(["NONE", "EARLY_READ", "ONE_TRY", *MISTAKES])}

STEPS = 5
COLUMNS = 24
LEADING = 144
STRIDE = 304
A_BYTES = 16 * STRIDE
B_BYTES = 2 * 528
STAGE = A_BYTES + B_BYTES
SHARED = 48 + 2 * STAGE

SOURCE = f"""
enum {{ {", ".join(NUMBERS)} }};
constexpr unsigned kSteps = {STEPS}, kA = {A_BYTES}, kB = {B_BYTES}, kStage = kA + kB;
constexpr unsigned long long kLeading = {LEADING}, kStride = {STRIDE};
"""
SOURCE += r"""
#define PTX(text, ...) asm volatile(text ";" :: __VA_ARGS__ : "memory")
#define FOUR(i) "+r"(d[i]), "+r"(d[i + 1]), "+r"(d[i + 2]), "+r"(d[i + 3])

__device__ void wait(unsigned barrier, unsigned parity, bool once = false) {
  for (unsigned done = 0; !done; done |= once) {
    asm volatile("{\n.reg .pred p;\nmbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;\n"
                 "selp.b32 %0, 1, 0, p;\n}" : "=r"(done) : "r"(barrier), "r"(parity));
  }
}

__device__ void copy(unsigned to, const char* from, unsigned bytes, unsigned barrier) {
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3]",
      "r"(to), "l"(from), "r"(bytes), "r"(barrier));
}

// One thread feeds two stages, from which two warpgroups each take 64 rows.
extern "C" __global__ void __launch_bounds__((384), 1)
    products(const char* __restrict__ stages, int* out, int mistake) {
  extern __shared__ __align__(128) char memory[];
  const unsigned full = __cvta_generic_to_shared(memory), empty = full + 16, data = full + 48;
  const auto is = [&](int which) { return mistake == which; };
  if (threadIdx.x == 0) {
    for (int i = 0; i < 2 - is(NO_INIT); ++i) {
      PTX("mbarrier.init.shared::cta.b64 [%0], %1", "r"(full + 8 * i), "r"(1 - is(NO_ARRIVALS)));
      PTX("mbarrier.init.shared::cta.b64 [%0], 8", "r"(empty + 8 * i));
    }
    if (!is(NO_FENCE_AFTER_INIT)) PTX("fence.proxy.async.shared::cta");
    if (is(STRAY_WRITE)) memory[48 + 2 * kStage] = 0;
  }
  __syncthreads();
  if (threadIdx.x < 128) {
    PTX("setmaxnreg.dec.sync.aligned.u32 %0", "n"(40));
    if (threadIdx.x) return;
    for (unsigned step = 0; step < kSteps + is(COPY_LEFT); ++step) {
      const unsigned to = data + step % 2 * kStage, barrier = full + step % 2 * 8;
      const char* from = stages + step % kSteps * kStage;
      wait(empty + step % 2 * 8, (step / 2 + 1) % 2);
      PTX("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1", "r"(barrier),
          "r"(kStage + 16 * is(TOO_MANY_BYTES) - kA * is(TOO_FEW_BYTES) +
              (is(HUGE_TX_COUNT) << 20)));
      if (is(EXTRA_ARRIVAL)) PTX("mbarrier.arrive.shared::cta.b64 _, [%0]", "r"(barrier));
      copy(to, from + 8 * is(CROOKED_COPY), kA, barrier);
      copy(to + kA, from + kA, kB, barrier);
    }
    return;
  }
  if (is(GREEDY)) PTX("setmaxnreg.inc.sync.aligned.u32 240");
  else if (is(GROW_DOWN)) PTX("setmaxnreg.inc.sync.aligned.u32 160");
  else PTX("setmaxnreg.inc.sync.aligned.u32 232");

  const unsigned group = threadIdx.x / 128 - 1, lane = threadIdx.x % 32;
  if (group) PTX("bar.sync 3, %0", "r"(is(OTHER_COUNT) ? 288 : 256));
  for (int i = 0; !group && i <= is(ARRIVE_TWICE); ++i) PTX("bar.arrive 3, 256");
  const auto release = [&](unsigned step) {
    if (!lane) PTX("mbarrier.arrive.shared::cta.b64 _, [%0]", "r"(empty + step % 2 * 8));
  };
  int d[12];
  for (int& value : d) value = 1000;
  for (unsigned step = 0; step < kSteps; ++step) {
    const unsigned stage = data + step % 2 * kStage;
    if (!is(NO_WAIT_FOR_COPY)) wait(full + step % 2 * 8, step / 2 % 2, is(ONE_TRY) && step == 1);
    if (is(NO_PROXY_FENCE) && threadIdx.x == 128) memory[48 + kA] ^= 1;
    auto a = (stage + group * 8 * kStride) / 16 | kLeading / 16 << 16 | kStride / 16 << 32;
    auto b = (stage + kA) / 16 | 528ull / 16 << 16 | 160ull / 16 << 32;
    a += (1ull << 62) * is(SWIZZLE) + (is(OWN_DESCRIPTOR) && threadIdx.x == 200);
    b += 1000 * is(FAR_OPERAND);
    if (is(WRITE_WITHOUT_FENCE) && step) {
      PTX("wgmma.wait_group.sync.aligned 0");
      ++d[3];
    } else if (!is(NO_FIRST_FENCE)) {
      PTX("wgmma.fence.sync.aligned");
    }
    if (is(WRITE_AFTER_FENCE) && !step && lane == 7) d[11] = 0;
    // The first block adds to what the registers held, and the others discard it.
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %14, 0;"
                 "wgmma.mma_async.sync.aligned.m64n24k256.s32.b1.b1.and.popc "
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11}, %12, %13, p; }"
                 : FOUR(0), FOUR(4), FOUR(8) : "l"(a), "l"(b), "r"(step + !blockIdx.x));
    PTX("wgmma.commit_group.sync.aligned");
    if (is(WRITE_TOO_EARLY)) d[5] = 0;
    if (is(EARLY_RELEASE)) release(step);
    PTX("wgmma.wait_group.sync.aligned 1");
    if (step && !is(EARLY_RELEASE)) release(step - 1);
  }
  out += (blockIdx.x * 128 + (threadIdx.x - 128) / 32 * 16 + lane / 4) * 24 + lane % 4 * 2;
  if (!is(EARLY_READ) && !is(NO_LAST_WAIT)) PTX("wgmma.wait_group.sync.aligned 0");
  for (int i = 0; i < 12; ++i) out[i / 2 % 2 * 8 * 24 + i / 4 * 8 + i % 2] = d[i];
  if (is(EARLY_READ)) PTX("wgmma.wait_group.sync.aligned 0");
  if (is(LONE_WARP) && threadIdx.x / 32 == 5) PTX("wgmma.fence.sync.aligned");
}

extern "C" __global__ void lanes(unsigned* out, long long count, unsigned bytes, double scale) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const unsigned other = __shfl_xor_sync(~0u, i, 1);
  __syncwarp();
  const int first = __shfl_sync(~0u, -static_cast<int>(i), 0);
  out[i] = other * scale - first + gridDim.x + __byte_perm(bytes, 0x77665544, 0x0052) % 65536;
}

// Some threads leave before the barrier, and the rest say who came through it first.
extern "C" __global__ void order(int* out) {
  extern __shared__ int firsts[];
  if (threadIdx.x % 32 > 15 || threadIdx.x >= 64) return;
  const bool is_fresh = firsts[1] != 1;
  if (threadIdx.x == 0) firsts[0] = -1;
  const int any = __syncthreads_or(threadIdx.x == 33);
  if (firsts[0] < 0 && any && is_fresh) out[blockIdx.x] = firsts[0] = threadIdx.x;
  firsts[1] = 1;
}
"""

RUN = """
import resource, runpy, sys
import numpy as np
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
compiler, library, *numbers = sys.argv[1:]
mistake, size, shared = map(int, numbers)
kernel = runpy.run_path(compiler)["Kernel"](library, "products")
arrays = np.arange(size // 4, dtype=np.int32), np.zeros((4, 128, 24), np.int32)
values = [*(np.array(array.ctypes.data) for array in arrays), np.array(mistake, np.int32)]
print(flush=True)
kernel.launch((4,), 384, shared, values)
"""


@pytest.fixture(scope="module")
def library(program):
    program("g++")
    return compiler.build(SOURCE, "90a", CACHE)


def address(array):
    return np.array(array.ctypes.data)


def start(library, mistake, size=STEPS * STAGE, shared=SHARED, **environment):
    numbers = map(str, [NUMBERS[mistake], size, shared])
    return subprocess.Popen(
        [sys.executable, "-c", RUN, compiler.__file__, library, *numbers],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def multiply(library, mistake):
    """What the kernel gives, and what NumPy does."""
    stages = np.random.default_rng(1).integers(0, 256, (STEPS, STAGE), np.uint8)

    def matrix(start, rows, leading, stride):
        # The manual's ((8,m),(T,2k)):((1T,SBO),(1,LBO)), in bytes.
        row, byte = np.ogrid[:rows, :32]
        places = start + row % 8 * 16 + row // 8 * stride + byte % 16 + byte // 16 * leading
        return np.hstack(np.unpackbits(stages[:, places], axis=2)).astype(int)

    product = matrix(0, 128, LEADING, STRIDE) @ matrix(A_BYTES, COLUMNS, 528, 160).T
    out = np.zeros((4, 128, COLUMNS), np.int32)
    values = [address(stages), address(out), np.array(NUMBERS[mistake], np.int32)]
    assert compiler.Kernel(library, "products").launch((4,), 384, SHARED, values) == 4
    return out, np.array([product + 1000, product, product, product])


def test_a_pipeline_of_copies_and_wgmmas_gives_numpys_products(library):
    np.testing.assert_array_equal(*multiply(library, "NONE"))


def test_accumulators_hold_nothing_of_use_before_their_wait(library):
    out, expected = multiply(library, "EARLY_READ")
    assert (out != expected).all()


@pytest.mark.parametrize(
    ("mistake", "words"), [*MISTAKES.items(), ("ONE_TRY", "where a bulk copy is under way")]
)
def test_a_mistake_ends_the_process(library, mistake, words):
    process = start(library, mistake)
    assert words in process.communicate()[1]
    assert process.returncode == -signal.SIGABRT


def test_a_deadlock_can_hang_as_on_a_card(library):
    with start(library, "TOO_MANY_BYTES", EMULATED_DEADLOCK="hang") as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
        finally:
            process.kill()


@pytest.mark.cuda
def test_the_sanitizer_sees_both_memories(program):
    if platform.system() != "Linux":
        pytest.skip("preloading the sanitizer needs Linux")
    preload = [
        subprocess.check_output([program("g++"), f"-print-file-name={name}"], text=True).strip()
        for name in ["libasan.so", "libstdc++.so"]
    ]
    environment = {"LD_PRELOAD": " ".join(preload), "ASAN_OPTIONS": "detect_leaks=0:symbolize=0"}
    library = compiler.build(SOURCE, "90a", CACHE, sanitize=True)
    with start(library, "NONE", **environment) as process:
        assert process.wait() == 0, process.stderr.read()
    short = start(library, "NONE", size=STEPS * STAGE - 16, **environment)
    assert "heap-buffer-overflow" in short.communicate()[1]
    assert "use-after-poison" in start(library, "STRAY_WRITE", **environment).communicate()[1]


def test_lanes_exchange_values_though_others_have_left(library):
    kernel = compiler.Kernel(library, "lanes")
    out = np.zeros(3 * 96, np.uint32)
    values = [address(out), np.array(202), np.array(0x33221100, np.uint32), np.array(2.0)]
    assert kernel.parameters == "PqId"
    assert kernel.launch((3,), 96, 0, values) == 0
    i = np.arange(len(out))
    np.testing.assert_array_equal(out, (2 * (i ^ 1) + i // 32 * 32 + 3 + 0x5522) * (i < 202))


def test_blocks_get_fresh_memory_and_run_their_warps_and_lanes_in_both_orders(library):
    out = np.full(4, -1, np.int32)
    compiler.Kernel(library, "order").launch((4,), 128, 8, [address(out)])
    assert sorted(out) == [0, 15, 32, 47]


@pytest.mark.parametrize(
    ("instruction", "architecture", "words"),
    [
        ("wgmma.fence.sync.aligned", "90", "needs sm_90a"),
        ("setmaxnreg.dec.sync.aligned.u32 40", "100", "needs sm_90a"),
        ("mbarrier.arrive.expect_tx.shared::cta.b64 _, [1024], 16", "80", "needs sm_90 or"),
        ("wgmma.fence.sync", "90a", "not declared"),
    ],
)
def test_an_instruction_that_a_card_lacks_is_an_error(library, instruction, architecture, words):
    source = f'extern "C" __global__ void kernel() {{ asm volatile("{instruction};"); }}'
    with pytest.raises(compiler.CompileError, match=words):
        compiler.build(source, architecture, CACHE)


def test_a_library_is_compiled_once(library, monkeypatch):
    monkeypatch.delattr(subprocess, "run")
    assert compiler.build(SOURCE, "90a", CACHE) == library

// Runs the threads of a block as fibers, one block after another.
//
// A warp runs until it reaches a barrier, so it is as far ahead of the others as it can ever be.
// Copies land as late as they may. Threads that part ways at a barrier or an mma end the process.
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "cuda.h"

dim3 threadIdx, blockIdx;

namespace {

constexpr unsigned kMostThreads = 1024, kStackBytes = 1 << 17;

enum class Stop { kMma, kBarrier, kEnd };
using Resumption = void* [5];

struct Copy {
  void* to;
  uint4 value;
  int group;
};

struct Thread {
  Resumption resumption;
  char* stack = nullptr;
  Stop stop;
  int groups, turn;
  std::vector<Copy> copies;
} threads[kMostThreads];

Resumption scheduler;
void (*kernel)(void**);
void** kernel_arguments;
int votes, verdict;

[[noreturn]] void fail(const char* why) {
  std::fprintf(stderr, "Emulated GPU: %s\n", why);
  std::abort();
}

// swapcontext would make a system call each time. With noipa, no caller counts on a register.
[[noreturn]] __attribute__((noipa)) void jump(Resumption to) { __builtin_longjmp(to, 1); }

__attribute__((noipa)) void stop_at(Stop stop) {
  Thread& thread = threads[threadIdx.x];
  thread.stop = stop;
  if (!__builtin_setjmp(thread.resumption)) jump(scheduler);
}

void fiber() {
  for (;;) {
    Thread& thread = threads[threadIdx.x];
    thread.groups = thread.turn = 0;
    kernel(kernel_arguments);
    if (!thread.copies.empty()) fail("a thread ended with a copy under way");
    stop_at(Stop::kEnd);
  }
}

__attribute__((noipa)) void begin(Thread& thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = thread.stack = static_cast<char*>(std::malloc(kStackBytes));
  context.uc_stack.ss_size = kStackBytes;
  context.uc_link = nullptr;
  makecontext(&context, fiber, 0);
  setcontext(&context);
}

__attribute__((noipa)) void resume(unsigned number) {
  threadIdx.x = number;
  if (__builtin_setjmp(scheduler)) return;
  if (!threads[number].stack) begin(threads[number]);
  jump(threads[number].resumption);
}

Stop common_stop(unsigned first, unsigned count) {
  for (unsigned i = 1; i < count; ++i) {
    if (threads[first + i].stop != threads[first].stop) fail("threads parted at a barrier or mma");
  }
  return threads[first].stop;
}

// Returns how many barriers it passed.
int run_block(unsigned count, bool backwards) {
  for (int barriers = 0;; ++barriers) {
    for (unsigned i = 0; i < count; i += 32) {
      const unsigned first = backwards ? count - 32 - i : i;
      do {
        for (unsigned lane = 0; lane < 32; ++lane) resume(first + lane);
      } while (common_stop(first, 32) == Stop::kMma);
    }
    verdict = std::exchange(votes, 0);
    backwards = !backwards;
    if (common_stop(0, count) == Stop::kEnd) return barriers;
  }
}

// Shared memory is static data, which lies within 2 GiB of this.
char anchor;

}  // namespace

int __syncthreads_or(int predicate) {
  votes |= predicate != 0;
  stop_at(Stop::kBarrier);
  return verdict;
}

void __trap() { fail("trap"); }

size_t __cvta_generic_to_shared(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(&anchor);
}

// The fragments as the PTX manual lays them out, with 32 bits along k in each register.
void ptx_mma_sync_aligned_m16n8k256_row_col_s32_b1_b1_s32_and_popc(
    int& d0, int& d1, int& d2, int& d3, unsigned a0, unsigned a1, unsigned a2, unsigned a3,
    unsigned b0, unsigned b1, int c0, int c1, int c2, int c3) {
  // Two, since the first lane goes on to the next mma before the last has read this one.
  static struct {
    unsigned a[16][8], b[8][8];
  } operands[2];
  auto& [a, b] = operands[threads[threadIdx.x].turn++ % 2];
  const unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  a[g][t] = a0, a[g + 8][t] = a1, a[g][4 + t] = a2, a[g + 8][4 + t] = a3;
  b[g][t] = b0, b[g][4 + t] = b1;
  stop_at(Stop::kMma);
  const auto dot = [](const unsigned* row, const unsigned* column) {
    uint64_t x[4], y[4];
    std::memcpy(x, row, 32), std::memcpy(y, column, 32);
    int sum = 0;
    for (int k = 0; k < 4; ++k) sum += __builtin_popcountll(x[k] & y[k]);
    return sum;
  };
  d0 = c0 + dot(a[g], b[2 * t]), d1 = c1 + dot(a[g], b[2 * t + 1]);
  d2 = c2 + dot(a[g + 8], b[2 * t]), d3 = c3 + dot(a[g + 8], b[2 * t + 1]);
}

void ptx_cp_async_commit_group() { ++threads[threadIdx.x].groups; }

void ptx_cp_async_wait_group(int pending) {
  Thread& thread = threads[threadIdx.x];
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group < thread.groups - pending; ++copy) {
    std::memcpy(copy->to, &copy->value, sizeof(uint4));
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

namespace emulation {

char* shared_at(unsigned address) {
  return reinterpret_cast<char*>(reinterpret_cast<intptr_t>(&anchor) + static_cast<int>(address));
}

void start_copy(void* to, uint4 value) {
  Thread& thread = threads[threadIdx.x];
  thread.copies.push_back({to, value, thread.groups});
}

int run_grid(dim3 grid, unsigned count, void (*thread)(void**), void** arguments) {
  if (!grid.x || !grid.y || grid.y > 65535 || count % 32 || count > kMostThreads) {
    fail("not a valid launch");
  }
  kernel = thread, kernel_arguments = arguments;
  static bool backwards;
  int busy = 0;
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) {
      busy += run_block(count, backwards ^= true) > 1;
    }
  }
  return busy;
}

}  // namespace emulation

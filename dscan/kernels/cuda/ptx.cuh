// The instructions that CUDA C++ has no words for. Like all here, it needs no CUDA header.
#pragma once

namespace dscan {

// One warp adds popcount(a & b), over 256 bits, for 16 rows by 8 columns. With g = lane / 4 and
// t = lane % 4, a thread gives 64 bits of rows g and g + 8 and the same 64 of column g, and gets
// those rows' counts with columns 2t and 2t + 1. The four values of t must cover the 256 bits.
__device__ __forceinline__ void mma_and_popc(int (&c)[4], uint2 row, uint2 row8, uint2 column) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(row.x), "r"(row8.x), "r"(row.y), "r"(row8.y), "r"(column.x), "r"(column.y));
#else
  __trap();
#endif
}

// Starts a copy to shared memory. Before sm_80 the copy is done when this returns.
__device__ __forceinline__ void start_copy(uint4* to, const uint4* from) {
#if __CUDA_ARCH__ >= 800
  const unsigned address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(address), "l"(from) : "memory");
#else
  *to = *from;
#endif
}

__device__ __forceinline__ void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" : : : "memory");
#endif
}

// Waits for all but the last `kPending` of this thread's groups.
template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" : : "n"(kPending) : "memory");
#endif
}

}  // namespace dscan

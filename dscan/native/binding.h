// What the files that bind the core to Python share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

namespace nb = nanobind;
using namespace nb::literals;

template <class T, size_t kDimensions>
using Array = nb::ndarray<T, nb::ndim<kDimensions>, nb::c_contig, nb::device::cpu>;

inline void require(bool condition, const char* message) {
  if (!condition) throw nb::value_error(message);
}

// Each adds one part of the module. The kernel's is in dscan/kernels/cpu/binding.cpp: the kernels
// may include files of this folder, and nothing here includes theirs.
void define_cpu_kernel(nb::module_& m);
void define_linkage(nb::module_& m);

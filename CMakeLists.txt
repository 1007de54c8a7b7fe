cmake_minimum_required(VERSION 3.18)
project(dscan LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

set(cpu dscan/kernels/cpu)
add_library(core STATIC
  dscan/native/vcf/records.cpp
  dscan/native/blocks.cpp
  dscan/native/cell_sums.cpp
  dscan/native/coding.cpp
  dscan/native/correlate.cpp
  dscan/native/equilibrium.cpp
  dscan/native/evidence.cpp
  dscan/native/haplotypes.cpp
  dscan/native/links.cpp
  dscan/native/logistic_sums.cpp
  dscan/native/phase.cpp
  dscan/native/select_bits.cpp
  dscan/native/texts.cpp
  dscan/native/key_table.cpp
  dscan/native/variant_names.cpp
  ${cpu}/operand.cpp
  ${cpu}/panels.cpp
  ${cpu}/plan.cpp
  ${cpu}/portable.cpp
  ${cpu}/ranking.cpp
  ${cpu}/scanner.cpp
  ${cpu}/sparse_loop.cpp)

# Only these files may use the wider instructions; scanner.cpp picks among them at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(core PRIVATE ${cpu}/avx2.cpp ${cpu}/avx512.cpp)
  set_source_files_properties(${cpu}/avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(${cpu}/avx512.cpp PROPERTIES
    COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512vbmi2;-mavx512vpopcntdq")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(core PRIVATE ${cpu}/neon.cpp)
endif()

# Fused products would round differently from one processor to the next.
set_source_files_properties(dscan/native/equilibrium.cpp dscan/native/cell_sums.cpp
  dscan/native/correlate.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
# The loops of these files vectorise only if floating-point operations cannot trap.
set_source_files_properties(dscan/native/haplotypes.cpp dscan/native/phase.cpp PROPERTIES
  COMPILE_OPTIONS "-ffp-contract=off;-fno-trapping-math")
set_source_files_properties(dscan/native/evidence.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

target_include_directories(core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(core PRIVATE -O3 -fno-math-errno -Wall -Wextra)
set_target_properties(core PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

nanobind_add_module(_core NB_STATIC dscan/native/module.cpp dscan/native/linkage_module.cpp
  ${cpu}/binding.cpp)
target_link_libraries(_core PRIVATE core)
install(TARGETS _core LIBRARY DESTINATION dscan/native)

// Lets the compiler vectorise a plain loop for the widest instructions that the processor has.
#pragma once

#include <cstdint>  // which defines __GLIBC__

#if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12
#define DSCAN_WIDEST __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define DSCAN_WIDEST
#endif

// A helper of such a function must be inlined, or it would keep the narrowest instructions.
#define DSCAN_ALWAYS_INLINE inline __attribute__((always_inline))

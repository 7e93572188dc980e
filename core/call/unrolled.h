/* Write UNROLLED before a loop over the roles or the options that every call runs. The tables are
 * constants, so the compiler then reduces each iteration to the few tests that its row needs. */
#ifndef CORE_CALL_UNROLLED_H
#define CORE_CALL_UNROLLED_H

#define UNROLLED _Pragma("GCC unroll 24")

/* For a function with such a loop, if a constant argument lets the compiler drop more of it. */
#define INLINED static inline __attribute__((always_inline))

#endif

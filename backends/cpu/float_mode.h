/* Gives a thread IEEE 754's default arithmetic while it runs the kernels: rounding to nearest,
 * subnormals kept, and no traps. The program may have set another mode on any thread, and gets that
 * mode back afterwards.
 *
 *     const float_mode previous = enter_ieee_mode();
 *     ...
 *     leave_ieee_mode(previous); */
#ifndef CPU_FLOAT_MODE_H
#define CPU_FLOAT_MODE_H

#include <stdint.h>

#include "inline.h"

#if defined(__x86_64__)
#include <xmmintrin.h>

/* The MXCSR register, without the flags that record exceptions. */
typedef unsigned float_mode;
#define IEEE_MODE 0x1f80U /* all six exceptions are masked, and nothing else is set */
#define EXCEPTION_FLAGS 0x3fU

INLINE float_mode get_float_mode(void) { return _mm_getcsr() & ~EXCEPTION_FLAGS; }
INLINE void set_float_mode(float_mode mode) { _mm_setcsr(mode | (_mm_getcsr() & EXCEPTION_FLAGS)); }

#elif defined(__aarch64__)

/* The FPCR register. */
typedef uint64_t float_mode;
#define IEEE_MODE 0U

INLINE float_mode get_float_mode(void) {
    float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

INLINE void set_float_mode(float_mode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#endif

/* In flush mode, a result that would be subnormal becomes zero, and the processor records that. So
 * code that gives no subnormal has the bits of IEEE mode, and learns at no cost that it gave none.
 * Only x86 has stages that need it. */
#if defined(__x86_64__)
#define FLUSH_TO_ZERO 0x8000U
#define UNDERFLOW_FLAG 0x10U
#define INEXACT_FLAG 0x20U

INLINE void enter_flush_mode(void) { _mm_setcsr(IEEE_MODE | FLUSH_TO_ZERO | INEXACT_FLAG); }

/* Goes back to IEEE mode, and returns whether any result was flushed. */
INLINE bool leave_flush_mode(void) {
    const unsigned flags = _mm_getcsr();
    _mm_setcsr(IEEE_MODE | INEXACT_FLAG);
    return flags & UNDERFLOW_FLAG;
}
#else
INLINE void enter_flush_mode(void) {}
INLINE bool leave_flush_mode(void) { return true; }
#endif

/* Evaluates an expression in flush mode, and is true if that gave the bits of IEEE mode. */
#define FLUSHES_NOTHING(expression) (enter_flush_mode(), (expression), !leave_flush_mode())

#ifdef IEEE_MODE

/* Reading the register is cheap and writing it is not, so the usual case only reads. */
INLINE float_mode enter_ieee_mode(void) {
    const float_mode previous = get_float_mode();
    if (previous != IEEE_MODE) set_float_mode(IEEE_MODE);
    return previous;
}

INLINE void leave_ieee_mode(float_mode previous) {
    if (previous != IEEE_MODE) set_float_mode(previous);
}

#else /* Other architectures go through the C library. */
#include <fenv.h>

typedef fenv_t float_mode;

INLINE float_mode enter_ieee_mode(void) {
    float_mode previous;
    fegetenv(&previous);
    fesetenv(FE_DFL_ENV);
    return previous;
}

INLINE void leave_ieee_mode(float_mode previous) { fesetenv(&previous); }
#endif

#endif

#include "check/trial/fp_mode.h"

#include <fenv.h>

/* C has no name for flushing to zero, so these two reach the processor's control register. */
#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_TO_ZERO = 1 << 15, DENORMALS_ARE_ZERO = 1 << 6, EXCEPTION_FLAGS = 0x3f };
static uint64_t read_controls(void) { return _mm_getcsr() & ~(unsigned)EXCEPTION_FLAGS; }
static void start_flushing(void) { _mm_setcsr(_mm_getcsr() | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO); }
#elif defined(__aarch64__)
enum { FLUSH_TO_ZERO = 1 << 24, FLUSH_F16_TO_ZERO = 1 << 19 };
static uint64_t read_controls(void) {
    uint64_t controls;
    __asm__ volatile("mrs %0, fpcr" : "=r"(controls));
    return controls;
}
static void start_flushing(void) {
    __asm__ volatile("msr fpcr, %0" : : "r"(read_controls() | FLUSH_TO_ZERO | FLUSH_F16_TO_ZERO));
}
#else
static uint64_t read_controls(void) { return (uint64_t)fegetround(); }
static void start_flushing(void) {}
#endif

static void enter_mode(fp_mode mode) {
    switch (mode) {
    case MODE_DEFAULT: break;
    case MODE_UPWARD: (void)fesetround(FE_UPWARD); break;
    case MODE_DOWNWARD: (void)fesetround(FE_DOWNWARD); break;
    case MODE_TOWARD_ZERO: (void)fesetround(FE_TOWARDZERO); break;
    case MODE_FLUSH_TO_ZERO: start_flushing(); break;
    }
}

rms_status run_in_mode(const norm_call *call, fp_mode mode, backend_fault *fault) {
    fenv_t saved;
    (void)fegetenv(&saved);
    enter_mode(mode);
    const uint64_t before = read_controls();
    const rms_status status = rms_call_run(call);
    const uint64_t after = read_controls();
    (void)fesetenv(&saved);
    if (after != before) {
        set_fault(fault, FAULT_CHANGED_MODE,
                  "the thread's floating-point controls went from %#x to %#x", (unsigned)before,
                  (unsigned)after);
    }
    return status;
}

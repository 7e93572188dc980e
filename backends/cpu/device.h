/* What the backend asks of the processor and the operating system. */
#ifndef CPU_MACHINE_H
#define CPU_MACHINE_H

#include "plan.h"
#include "threads/team.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#include <fenv.h>
#endif

typedef struct machine {
    const char *instruction_set;
    const kernels *kernels;
    int64_t cache_bytes;     /* the last level */
    int64_t thread_elements; /* with less work each, another thread costs more than it saves */
    bool (*run_on_team)(const task *work);
} machine;

/* Takes the best instruction set, or the one that RMSNORM_CPU_ISA names. */
rms_status machine_inspect(machine *found, rms_error *error);

/* schedule.c */
void schedule_plan(const machine *host, const rms_call *whole, int shares, cpu_job *job);
int64_t schedule_scratch_size(const machine *host, const rms_call *call);
void schedule_run(const machine *host, const rms_call *call);

/* Gives this thread IEEE arithmetic: round to nearest, subnormals, no traps. Reading the control
 * register is cheap and writing it is not, so the usual case only reads. */
#if defined(__x86_64__)
typedef unsigned float_mode;
#define IEEE_MODE 0x1f80U
INLINE float_mode float_mode_get(void) { return _mm_getcsr() & ~0x3fU; }
INLINE void float_mode_set(float_mode mode) { _mm_setcsr(mode | (_mm_getcsr() & 0x3fU)); }
#elif defined(__aarch64__)
typedef uint64_t float_mode;
#define IEEE_MODE 0U
INLINE float_mode float_mode_get(void) {
    float_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
INLINE void float_mode_set(float_mode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#endif

#ifdef IEEE_MODE
INLINE float_mode ieee_enter(void) {
    const float_mode callers = float_mode_get();
    if (callers != IEEE_MODE) float_mode_set(IEEE_MODE);
    return callers;
}
INLINE void ieee_leave(float_mode callers) {
    if (callers != IEEE_MODE) float_mode_set(callers);
}
#else
typedef fenv_t float_mode;
INLINE float_mode ieee_enter(void) {
    float_mode callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    return callers;
}
INLINE void ieee_leave(float_mode callers) { fesetenv(&callers); }
#endif

#endif

/* The one device of the cpu backend: which kernels this processor runs, and the figures that decide
 * when to use threads and when to bypass the cache. Nothing in it affects the bits.
 *
 * It does not change while it is open. Tests overwrite its fields, so that small calls take the
 * paths that are meant for large ones. */
#ifndef CPU_DEVICE_H
#define CPU_DEVICE_H

#include <rmsnorm/plugin.h>

#include "caches.h"
#include "kernels/kernels.h"
#include "threads/region.h"

typedef struct cpu_device {
    const char *instruction_set;
    const cpu_kernels *kernels;
    cache_sizes caches;
    int64_t min_elements_per_thread;
    bool (*try_on_threads)(const parallel_task *task); /* team_try_run, of threads/team.h */
} cpu_device;

/* Describes this processor. It takes the best instruction set, or the one that RMSNORM_CPU_ISA
 * names, and fails if the processor or the build does not have that one. */
rms_status detect_device(cpu_device *device, rms_error *error);

#endif

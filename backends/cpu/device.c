#include "device.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/auxv.h>

#include "threads/team.h"

/* Older C libraries do not define these for AArch64. */
#ifndef AT_HWCAP2
#define AT_HWCAP2 26
#endif
#ifndef HWCAP2_BF16
#define HWCAP2_BF16 (1 << 14)
#endif

/* This is 1 to 5 microseconds of work. With less, another thread costs more than it saves. */
#define MIN_ELEMENTS_PER_THREAD 16384

static void append_to_list(char *list, size_t capacity, const char *name) {
    const size_t length = strlen(list);
    (void)snprintf(list + length, capacity - length, "%s%s", length > 0 ? ", " : "", name);
}

typedef struct instruction_set {
    const char *name;
    const cpu_kernels *kernels;
    bool is_supported; /* by this processor */
} instruction_set;

rms_status detect_device(cpu_device *device, rms_error *error) {
    const instruction_set best_first[] = {
#if defined(__x86_64__)
        /* Every processor that has this has AVX-512 BW, DQ and VL too. */
        {"avx512-bf16", &avx512_bf16_kernels, __builtin_cpu_supports("avx512bf16")},
        {"avx512", &avx512_kernels,
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")},
        /* These kernels also need F16C, which every processor with AVX2 and FMA has. */
        {"avx2", &avx2_kernels, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
#elif defined(__aarch64__)
        {"neon-bf16", &neon_bf16_kernels, (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0},
        {"neon", &neon_kernels, true},
#endif
        {"portable", &portable_kernels, true},
    };
    const char *wanted = secure_getenv("RMSNORM_CPU_ISA");
    const bool takes_any = !wanted || !*wanted;
    char supported[64] = "";
    for (size_t i = 0; i < sizeof best_first / sizeof *best_first; i++) {
        const instruction_set *set = &best_first[i];
        if (!set->is_supported) continue;
        if (takes_any || strcasecmp(wanted, set->name) == 0) {
            *device = (cpu_device){.instruction_set = set->name,
                                   .kernels = set->kernels,
                                   .caches = read_cache_sizes(),
                                   .min_elements_per_thread = MIN_ELEMENTS_PER_THREAD,
                                   .try_on_threads = team_try_run};
            return RMS_OK;
        }
        append_to_list(supported, sizeof supported, set->name);
    }
    return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                    "RMSNORM_CPU_ISA is \"%.64s\", but this processor runs only %s; "
                    "name one of those, or unset it",
                    wanted, supported);
}

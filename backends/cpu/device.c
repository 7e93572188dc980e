#include "device.h"

#include <strings.h>

#include "system.h"
#include "threads/team.h"

/* This is 1 to 5 microseconds of work. With less, another thread costs more than it saves. */
#define MIN_ELEMENTS_PER_THREAD 16384

static void append_to_list(char *list, size_t capacity, const char *name) {
    const size_t length = strlen(list);
    (void)snprintf(list + length, capacity - length, "%s%s", length > 0 ? ", " : "", name);
}

typedef struct instruction_set {
    const char *name;
    const cpu_kernels *kernels; /* CMakeLists.txt gives NULL if this build leaves them out */
    bool is_supported;          /* by this processor */
} instruction_set;

rms_status detect_device(cpu_device *device, rms_error *error) {
    const instruction_set best_first[] = {
#if defined(__x86_64__)
        /* Every processor that has this has AVX-512 BW, DQ and VL too. */
        {"avx512-bf16", AVX512_BF16_KERNELS, __builtin_cpu_supports("avx512bf16")},
        {"avx512", AVX512_KERNELS,
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")},
        /* These kernels also need F16C, which every processor with AVX2 and FMA has. */
        {"avx2", AVX2_KERNELS, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")},
#elif defined(__aarch64__)
        {"neon-bf16", NEON_BF16_KERNELS, system_has_arm_bf16()},
        {"neon", NEON_KERNELS, true},
#endif
        {"portable", PORTABLE_KERNELS, true},
    };
    const char *wanted = system_getenv("RMSNORM_CPU_ISA");
    const bool takes_any = !wanted || !*wanted;
    char supported[64] = "";
    for (size_t i = 0; i < sizeof best_first / sizeof *best_first; i++) {
        const instruction_set *set = &best_first[i];
        if (!set->is_supported) continue;
        const bool is_named = !takes_any && strcasecmp(wanted, set->name) == 0;
        if (!set->kernels) {
            if (!is_named) continue;
            return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                            "RMSNORM_CPU_ISA is \"%s\", but this build leaves those kernels out; "
                            "unset it, or configure with -DRMSNORM_CPU_ISAS=all",
                            set->name);
        }
        if (takes_any || is_named) {
            *device = (cpu_device){.instruction_set = set->name,
                                   .kernels = set->kernels,
                                   .caches = read_cache_sizes(),
                                   .min_elements_per_thread = MIN_ELEMENTS_PER_THREAD,
                                   .try_on_threads = team_try_run};
            return RMS_OK;
        }
        append_to_list(supported, sizeof supported, set->name);
    }
    if (!*supported)
        return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                        "this build has no kernels that this processor runs; configure with "
                        "-DRMSNORM_CPU_ISAS=all");
    return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                    "RMSNORM_CPU_ISA is \"%.64s\", but on this processor, this build runs only %s; "
                    "name one of those, or unset it",
                    wanted, supported);
}

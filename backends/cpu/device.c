#include "device.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/auxv.h>

#define THREAD_ELEMENTS 16384 /* 1 to 5 microseconds of work */

/* sysfs gives the cache that one core can use; on AMD, sysconf gives the whole socket's. */
static int64_t last_level_cache(void) {
    int64_t bytes = INT64_C(8) << 20;
    for (int index = 0;; index++) {
        char path[80], kibibytes[32];
        (void)snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
        FILE *file = fopen(path, "re");
        if (!file) return bytes;
        if (fgets(kibibytes, sizeof kibibytes, file)) bytes = strtoll(kibibytes, NULL, 10) << 10;
        (void)fclose(file);
    }
}

rms_status machine_inspect(machine *found, rms_error *error) {
    const struct {
        const char *name;
        const kernels *kernels; /* NULL where this processor lacks the instructions */
    } best_first[] = {
#if defined(__x86_64__)
        {"avx512", __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")
                       ? &avx512_kernels
                       : NULL},
        /* Every processor with both of these has F16C too. */
        {"avx2",
         __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &avx2_kernels : NULL},
#elif defined(__aarch64__)
        {"neon-bf16", getauxval(AT_HWCAP2) & HWCAP2_BF16 ? &neon_bf16_kernels : NULL},
        {"neon", &neon_kernels},
#endif
        {"portable", &portable_kernels},
    };
    const char *wanted = secure_getenv("RMSNORM_CPU_ISA");
    char usable[64] = "";
    for (size_t i = 0; i < sizeof best_first / sizeof *best_first; i++) {
        if (!best_first[i].kernels) continue;
        if (!wanted || !*wanted || strcasecmp(wanted, best_first[i].name) == 0) {
            *found = (machine){best_first[i].name, best_first[i].kernels, last_level_cache(),
                               THREAD_ELEMENTS, team_run};
            return RMS_OK;
        }
        const size_t length = strlen(usable);
        (void)snprintf(usable + length, sizeof usable - length, "%s%s", length ? ", " : "",
                       best_first[i].name);
    }
    return rms_fail(error, RMS_ERROR_UNAVAILABLE,
                    "RMSNORM_CPU_ISA is \"%.64s\", but this processor runs only %s", wanted,
                    usable);
}

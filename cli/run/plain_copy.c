#include "cli/run/plain_copy.h"

#include <omp.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define LINE 64
#define BYTES_PER_THREAD 32768

static void copy_part(char *target, const char *source, int64_t bytes, bool streaming) {
    int64_t done = 0;
    for (; streaming && done + LINE <= bytes; done += LINE) {
        __builtin_prefetch((const void *)((uintptr_t)source + (uintptr_t)done + 4096));
#ifdef __SSE2__
        for (int64_t at = done; at < done + LINE; at += 16)
            _mm_stream_si128((__m128i *)(target + at),
                             _mm_loadu_si128((const __m128i *)(source + at)));
#else /* Arm cores notice a run of whole-line stores by themselves. */
        memcpy(target + done, source + done, LINE);
#endif
    }
#ifdef __SSE2__
    if (streaming) _mm_sfence();
#endif
    memcpy(target + done, source + done, (size_t)(bytes - done));
}

void copy_on_threads(char *target, const char *source, int64_t bytes, bool streaming) {
    const int64_t useful = bytes / BYTES_PER_THREAD;
    const int parts = useful < omp_get_max_threads() ? (int)useful : omp_get_max_threads();
    if (parts < 2) {
        copy_part(target, source, bytes, streaming);
        return;
    }
    const int64_t each = bytes / parts / LINE * LINE;
#pragma omp parallel for schedule(static)
    for (int part = 0; part < parts; part++) {
        const int64_t start = part * each;
        copy_part(target + start, source + start, part + 1 < parts ? each : bytes - start,
                  streaming);
    }
}

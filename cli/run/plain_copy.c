#include "cli/run/plain_copy.h"

#include <string.h>

#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    CACHE_LINE_BYTES = 64,
    /* One page ahead, since the hardware's own prefetcher stops at the end of a page. */
    PREFETCH_DISTANCE = 4096,
    /* A smaller part does not pay for waking a thread. */
    MIN_BYTES_PER_THREAD = 32768
};

static void stream_line(char *target, const char *source) {
#ifdef __SSE2__
    for (size_t at = 0; at < CACHE_LINE_BYTES; at += sizeof(__m128i))
        _mm_stream_si128((__m128i *)(target + at), _mm_loadu_si128((const __m128i *)(source + at)));
#else
    /* Arm cores notice a run of whole-line stores by themselves. */
    memcpy(target, source, CACHE_LINE_BYTES);
#endif
}

static void copy_streaming(char *target, const char *source, int64_t bytes) {
    int64_t done = 0;
    for (; done + CACHE_LINE_BYTES <= bytes; done += CACHE_LINE_BYTES) {
        /* This address may lie past the source, where C allows no pointer arithmetic. */
        __builtin_prefetch((const void *)((uintptr_t)(source + done) + PREFETCH_DISTANCE));
        stream_line(target + done, source + done);
    }
#ifdef __SSE2__
    _mm_sfence(); /* Streaming stores are not ordered with later ones unless we ask. */
#endif
    memcpy(target + done, source + done, (size_t)(bytes - done));
}

static void copy_part(char *target, const char *source, int64_t bytes, bool streaming) {
    if (streaming) {
        copy_streaming(target, source, bytes);
    } else {
        memcpy(target, source, (size_t)bytes);
    }
}

void copy_on_threads(char *target, const char *source, int64_t bytes, bool streaming) {
#ifndef _OPENMP
    copy_part(target, source, bytes, streaming);
#else
    const int64_t useful_threads = bytes / MIN_BYTES_PER_THREAD;
    const int parts =
        useful_threads < omp_get_max_threads() ? (int)useful_threads : omp_get_max_threads();
    if (parts < 2) {
        copy_part(target, source, bytes, streaming);
        return;
    }
    /* Parts are whole cache lines, which keeps them aligned. The last one takes the
     * remainder too. */
    const int64_t part_bytes = bytes / parts / CACHE_LINE_BYTES * CACHE_LINE_BYTES;
#pragma omp parallel for schedule(static)
    for (int part = 0; part < parts; part++) {
        const int64_t start = part * part_bytes;
        const int64_t size = part + 1 < parts ? part_bytes : bytes - start;
        copy_part(target + start, source + start, size, streaming);
    }
#endif
}

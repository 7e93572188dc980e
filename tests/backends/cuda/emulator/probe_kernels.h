/* Kernels that test the emulator itself. Each takes its device memory
 * as params.copy.target.data. */
#ifndef EMULATOR_PROBE_KERNELS_H
#define EMULATOR_PROBE_KERNELS_H

#include "backends/cuda/kernels/lists.h"

RMS_BEGIN_DECLS

/* How they must be launched. */
enum { PROBE_THREADS = 64, PROBE_MEMORY_BYTES = 256, PROBE_SHARED_BYTES = 256 };

/* Each of these breaks one rule. */
typedef struct faulty_kernel {
    kernel kernel;
    const char *expected_fault; /* part of the emulator's message; NULL ends the list */
} faulty_kernel;

extern const faulty_kernel faulty_kernels[];

/* Every thread stores its index in the grid into the first word, so the last one to run wins. */
extern const kernel last_writer;

/* Stores three words, which it read from fresh device memory, from fresh shared memory, and from
 * the target of an asynchronous copy that it had not waited for. */
extern const kernel early_reader;

RMS_END_DECLS

#endif

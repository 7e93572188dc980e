/* Kernels that each break one rule, to test the emulator itself. job.copy.target.data is 256 bytes
 * of device memory, a block has 64 threads, and 256 bytes are shared. */
#ifndef TESTS_CUDA_BAD_KERNELS_H
#define TESTS_CUDA_BAD_KERNELS_H

#include "job.h"

RMS_BEGIN_DECLS

/* A name is what the emulator's complaint must contain. The list ends with no name. */
extern const kernel bad_kernels[];

/* Every thread stores its place in the grid, in one word: the last to run wins. */
extern const kernel last_writer;
/* Stores a word each of: fresh device memory, fresh shared memory, a fetch that has not landed. */
extern const kernel early_reader;

RMS_END_DECLS

#endif

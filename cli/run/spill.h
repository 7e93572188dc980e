/* A *spill* is a temporary file that takes the boxes of a tensor in any order, and gives its
 * elements back in row-major order. It has no name, so it is gone when the process ends. */
#ifndef CLI_RUN_SPILL_H
#define CLI_RUN_SPILL_H

#include <stdio.h>

#include "cli/input/box.h"

/* Creates it in the folder of the file `beside`. The system's folder for temporary files would not
 * do, since that is often in memory. Close it with fclose. */
rms_status spill_open(const char *beside, FILE **spill);

/* Stores `values` as this box of a tensor whose shape is `whole`. */
rms_status spill_write(FILE *spill, rms_shape whole, tensor_box box, const rms_tensor *values);

/* Fills `values` from row-major index `first` on. It has the dtype that was written. */
rms_status spill_read(FILE *spill, int64_t first, rms_tensor *values);

#endif

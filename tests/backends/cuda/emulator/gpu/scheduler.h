/* Runs a grid, one cluster at a time, in an order that is meant to expose races.
 *
 * A warp goes as far as it can before any other warp moves, and so does a block. Lanes, warps and
 * blocks each run upwards or downwards, which changes from launch to launch. So a missing barrier
 * shows as poison or as stale data. */
#ifndef EMULATOR_GPU_SCHEDULER_H
#define EMULATOR_GPU_SCHEDULER_H

#include "gpu/thread.h"

namespace emulator {

/* Returns null, or what the kernel did wrong. */
const char *run_grid(const Launch &work);

} // namespace emulator

#endif

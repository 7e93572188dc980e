/* Fibers, on which the emulator runs CUDA's threads. They switch in a few instructions, where
 * swapcontext would make a system call for each shuffle. */
#ifndef EMULATOR_GPU_FIBER_H
#define EMULATOR_GPU_FIBER_H

namespace emulator {

/* Suspends the caller and stores its stack pointer in `from`. Resumes the fiber whose stack pointer
 * is `to`. */
extern "C" void emulator_switch_stack(void **from, void *to);

/* Starts stack `number` afresh, and returns a stack pointer that resumes by calling `entry`. That
 * function must not return. There is a stack for each thread of the largest cluster. */
void *new_fiber(unsigned number, void (*entry)());

/* After fibers were dropped in the middle of a call, makes AddressSanitizer forget their frames. */
void forget_fibers(unsigned count);

} // namespace emulator

#endif

/* Switching stacks in a few instructions. swapcontext would make a system call for each shuffle. */
#ifndef EMULATOR_FIBER_H
#define EMULATOR_FIBER_H

namespace emulator {

/* Saves this stack in `from`, and goes on with the one that `to` was saved from. */
extern "C" void emulator_switch_stack(void **from, void *to);

/* A saved stack that will call `entry`, which must not return. Starts stack `number` afresh. */
void *new_fiber(unsigned number, void (*entry)());

/* After fibers were dropped in mid-call, makes AddressSanitizer forget their frames. */
void forget_fibers(unsigned count);

} // namespace emulator

#endif

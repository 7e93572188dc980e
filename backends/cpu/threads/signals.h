/* Keeps the program's signals away from the calling thread for a while. */
#ifndef CPU_THREADS_SIGNALS_H
#define CPU_THREADS_SIGNALS_H

#include <signal.h>

/* Returns the previous mask. It blocks neither faults, which must still reach their handlers, nor a
 * profiler's ticks, which must reach the thread that is at work. */
sigset_t block_program_signals(void);

void restore_signals(const sigset_t *previous);

#endif

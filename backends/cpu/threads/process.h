/* The limits that this process has on its threads. Each answer takes system calls or reads files,
 * so capacity.h remembers them. */
#ifndef CPU_THREADS_PROCESS_H
#define CPU_THREADS_PROCESS_H

#include <stdbool.h>

/* The number of cores that its threads may run on, or its CPU quota if that is less. */
int process_cores(void);

/* Whether `count` more threads can start and still leave the program plenty of memory. We must know
 * that in advance, because OpenMP ends the process if it cannot start a thread. */
bool process_can_start(int count);

/* Whether this process is a forked child that may have inherited an OpenMP runtime from its parent.
 * Call this as the backend loads. The backend learns of later forks from pthread_atfork. */
bool process_inherited_openmp(void);

#endif

/* What this process may ask of the operating system, where threads are concerned. */
#ifndef CPU_PROCESS_H
#define CPU_PROCESS_H

#include <stdbool.h>

/* The cores that its threads may run on, or its CPU quota if that is less. */
int process_cores(void);

/* Whether `count` more threads can start, and leave the program plenty of room. OpenMP ends the
 * process if one cannot. */
bool process_can_start(int count);

/* Whether this is the child of a fork that may have taken an OpenMP runtime with it. For when the
 * backend loads: it can watch later forks. */
bool process_inherited_openmp(void);

#endif

/* How many threads the backend may use at present. This remembers the answers of process.h, which
 * are too slow to get for every call. Any thread may call these at any time. */
#ifndef CPU_THREADS_CAPACITY_H
#define CPU_THREADS_CAPACITY_H

#include <stdbool.h>
#include <stdint.h>

/* The cores that the process can use. The count is at most a second old at `now_ns`. */
int capacity_cores(int64_t now_ns);

/* Whether this many more threads can start. After a refusal, capacity_cores gives 1 until it next
 * counts the cores, so that callers work alone and do not ask again. */
bool capacity_can_start(int threads);

void capacity_reset_after_fork(void);

#endif

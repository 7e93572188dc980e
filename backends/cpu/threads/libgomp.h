/* What libgomp needs from us to survive a fork.
 *
 * libgomp keeps a pool of threads for each thread that leads a parallel region, and a thread-local
 * pointer to that pool. The child of a fork inherits the pointer but not the threads, so its next
 * region waits for ever. That would hang a program's own regions just because we had run one.
 *
 * OpenMP's remedy is to end the pool before the fork, with omp_pause_resource_all. But then fork()
 * waits for threads to exit, and they may need memory, a file descriptor, or a lock that the caller
 * of fork() holds. So the parent does nothing, and the child sets the pointer to NULL. libgomp then
 * starts a new pool when it needs one. Other runtimes reset themselves in a child. */
#ifndef CPU_THREADS_LIBGOMP_H
#define CPU_THREADS_LIBGOMP_H

#include <stdbool.h>

/* Call this once, as the backend loads. If it fails, do not run a parallel region. */
bool libgomp_init(void);

/* Finds the calling thread's pointer to its pool, or gives NULL if our regions do not run on
 * libgomp. If this fails, the thread must not lead a region. */
bool libgomp_find_pool_pointer(void ***pool_pointer);

/* For the child of a fork. It takes what libgomp_find_pool_pointer gave the thread that forked, or
 * NULL. It takes no lock and allocates nothing. */
void libgomp_abandon_pool(void **pool_pointer);

#endif

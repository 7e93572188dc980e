/* All that the cpu backend asks of the operating system, apart from POSIX threads. system.c is for
 * Linux, and a port replaces that file. Where /proc cannot be read, the answers are cautious. */
#ifndef CPU_SYSTEM_H
#define CPU_SYSTEM_H

#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns a variable of the environment, or NULL. A setuid program always gets NULL. */
const char *system_getenv(const char *name);

/* --- The processor --- */

/* Whether it is an Arm processor with the instructions for bf16. */
bool system_has_arm_bf16(void);

/* The size of one of the caches that a core can use, or 0 past the last. They are numbered from the
 * first data cache to the last level. */
int64_t system_cache_bytes(int index);

/* --- The process --- */

/* The number of cores that any of its threads may run on, or 0 if that is unknown. */
int system_allowed_cores(void);

/* Its CPU quota in whole cores, or INT_MAX if it has none. */
int system_quota_in_cores(void);

/* Whether it could use this much more memory without reaching a limit. */
bool system_has_spare_memory(size_t bytes);

/* Whether it is the child of a fork, and has not run a new program since. */
bool system_may_be_forked_child(void);

/* --- Threads --- */

/* In the child of a fork, the main thread is the one that forked. */
bool system_is_main_thread(void);

/* Calls the function, and then undoes any change that it made to the cores this thread may use. */
void system_call_keeping_affinity(void (*function)(void));

/* Loads whatever pthread_exit needs. If this fails, a later pthread_exit might end the process. */
bool system_prepare_thread_exit(void);

/* Initializing one sets it to zero, whatever a fork left in it. Waiting with a limit returns false
 * if the time runs out, or if a signal interrupts it. */
typedef sem_t system_semaphore;
void system_semaphore_init(system_semaphore *semaphore);
void system_semaphore_post(system_semaphore *semaphore);
void system_semaphore_wait(system_semaphore *semaphore);
bool system_semaphore_wait_at_most(system_semaphore *semaphore, int seconds);

/* --- Loaded libraries --- */

typedef struct loaded_library {
    int position;             /* in the order of loading, from 1; 0 if there is no such library */
    unsigned long tls_module; /* the loader's number for its thread-local storage */
    size_t tls_bytes;         /* the size of that storage; 0 unless all of it starts as zeros */
} loaded_library;

loaded_library system_library_at(uintptr_t address);
loaded_library system_library_exporting(const char *symbol);

/* The calling thread's copy of a library's thread-local storage. */
void *system_thread_storage(const loaded_library *library);

#endif

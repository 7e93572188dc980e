/* All that the core asks of the operating system, apart from threads. system.c is for Linux, and a
 * port replaces that file. */
#ifndef CORE_SYSTEM_H
#define CORE_SYSTEM_H

#include <limits.h>
#include <rmsnorm/types.h>
#include <stdatomic.h>

/* Returns a variable of the environment, or NULL. A setuid program always gets NULL. */
const char *system_getenv(const char *name);

/* This is only a hint. The range starts and ends at the edge of a huge page. */
void system_prefer_huge_pages(void *memory, size_t bytes);

/* Sleeps unless `*word` has changed from `seen`. It may also return for no reason. Neither of these
 * has any state in the process, so a fork cannot damage them. */
void system_wait(atomic_uint *word, unsigned seen);
void system_wake_one(atomic_uint *word);

/* Whether the path exists, and is anything other than a folder. */
bool system_is_file(const char *path);

/* Reads the names in a folder, in no order. Opening gives NULL and sets errno if it fails, and
 * reading gives NULL after the last name. */
typedef struct system_folder system_folder;
system_folder *system_open_folder(const char *path);
const char *system_read_folder(system_folder *folder);
void system_close_folder(system_folder *folder);

/* Gives the absolute path of the file that the core was loaded from, if that is known. */
bool system_find_own_file(char path[PATH_MAX]);

/* Loads a plugin's file for good, and looks up a symbol, which is NULL if the file lacks it. */
rms_status system_load_plugin(const char *path, const char *name, void **symbol);

#endif

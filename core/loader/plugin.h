/* Finding plugins (search.c) and loading them (loader.c). */
#ifndef CORE_LOADER_H
#define CORE_LOADER_H

#include "core/runtime.h"

#define NAME_CAPACITY 64

typedef const rms_backend *(*plugin_entry)(uint32_t);

typedef struct plugin {
    const rms_backend *identity; /* the plugin's own vtable */
    rms_backend backend;         /* a copy at our size, NULL where the plugin's is shorter */
} plugin;

/* A plugin, or an unreadable folder, that the search found. Nothing is loaded until candidate_load.
 */
typedef struct candidate {
    struct candidate *next;
    char name[NAME_CAPACITY];          /* empty for a folder that cannot be read */
    int folder_error;                  /* that folder's errno */
    const struct candidate *hidden_by; /* an earlier one of the same name */
    plugin_entry entry;                /* of a registered backend */
    char path[];
} candidate;

/* Adds registered backends, RMSNORM_PLUGIN_PATH, the host's folders and the core's own, in that
 * order, to an empty list. Free it whether or not this succeeds. */
rms_status candidates_find(candidate **list);
void candidates_free(candidate **list);
rms_status candidate_load(const candidate *found, plugin *loaded);

rms_status plugin_load_file(const char *path, plugin *loaded);
/* `origin` names the plugin in messages. */
rms_status plugin_load_entry(plugin_entry entry, const char *origin, plugin *loaded);

#endif

/* Finds the backends that exist, without loading any file. The search order is:
 *
 *   1. the backends of rms_backend_register
 *   2. the folders and files in RMSNORM_PLUGIN_PATH
 *   3. those of rms_set_plugin_folders
 *   4. the folder that holds librmsnorm or, in a static build, the backends that are linked in
 *
 * Within a folder, plugins come in order of name. Of two with the same name, the first one hides
 * the second. The working directory is never searched unless it is named. */
#ifndef CORE_LOADER_SEARCH_H
#define CORE_LOADER_SEARCH_H

#include "core/loader/plugin.h"

/* A plugin that the search found, or a folder that it could not read. */
typedef struct candidate {
    struct candidate *next;
    char name[NAME_CAPACITY];          /* empty for a folder that cannot be read */
    int folder_error;                  /* the errno for such a folder, and otherwise 0 */
    bool is_misnamed;                  /* it is never loaded: see file_name.h */
    const struct candidate *hidden_by; /* an earlier candidate with the same name, or NULL */
    plugin_entry entry;                /* for a backend that has no file, and an empty path */
    char path[];
} candidate;

/* Fills an empty list in search order. Free the list whether or not this succeeds. */
rms_status candidates_find(candidate **list);
void candidates_free(candidate **list);

/* Loads a candidate, or says why it cannot be used. */
rms_status candidate_load(const candidate *found, plugin *loaded);

#endif

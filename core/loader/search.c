#include "core/loader/search.h"

#include <errno.h>
#include <limits.h>
#include <rmsnorm/device.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <strings.h>

#include "common/private_api.h"
#include "common/status.h"
#include "core/loader/file_name.h"
#include "core/runtime/text.h"
#include "core/system.h"

#define MAX_REGISTERED 32
#define REGISTERED_ORIGIN "a registered backend"

static _Atomic(plugin_entry) registered[MAX_REGISTERED];
static _Atomic(const char *) application_folders;

rms_status rms_backend_register(plugin_entry entry) {
    NOT_NULL(entry);
    plugin checked;
    TRY(plugin_load_entry(entry, REGISTERED_ORIGIN, &checked));
    for (int i = 0; i < MAX_REGISTERED; i++) {
        plugin_entry seen = NULL;
        if (atomic_compare_exchange_strong(&registered[i], &seen, entry) || seen == entry)
            return RMS_OK;
    }
    return FAIL(RMS_ERROR_UNSUPPORTED, "at most %d backends can be registered", MAX_REGISTERED);
}

void rms_set_plugin_folders(const char *folders) { application_folders = folders; }

static candidate **end_of(candidate **list) {
    while (*list) list = &(*list)->next;
    return list;
}

/* Inserts a candidate into the part of the list from `start` on, which is kept in order of name so
 * that no result depends on the order in the folder. Returns NULL if memory runs out. */
static candidate *insert(candidate **start, const char *name, const char *path) {
    candidate *added = rms_allocate(1, sizeof *added + strlen(path) + 1);
    if (!added) return NULL;
    append(added->name, sizeof added->name, "%s", name);
    append(added->path, strlen(path) + 1, "%s", path);
    while (*start && strcmp((*start)->name, name) < 0) start = &(*start)->next;
    added->next = *start;
    *start = added;
    return added;
}

static rms_status add_entry_point(candidate **list, plugin_entry entry) {
    plugin loaded;
    TRY(plugin_load_entry(entry, REGISTERED_ORIGIN, &loaded));
    candidate *added = insert(end_of(list), loaded.backend.name, "");
    if (!added) return RMS_ERROR_MEMORY;
    added->entry = entry;
    return RMS_OK;
}

static bool has_plugin(const candidate *list, const char *path) {
    while (list && (list->folder_error || strcmp(list->path, path) != 0)) list = list->next;
    return list != NULL;
}

/* Adds the file if it is named like a plugin, and the search has not found it before. `list` is the
 * whole list, and `start` is where the candidates of this folder begin. */
static rms_status add_file(candidate **list, candidate **start, const char *real_folder,
                           const char *file) {
    char name[NAME_CAPACITY], path[PATH_MAX + NAME_MAX + 1] = "";
    const file_kind kind = read_file_name(file, name);
    if (kind == OTHER_FILE) return RMS_OK;
    append(path, sizeof path, "%s/%s", real_folder, file);
    if (has_plugin(*list, path)) return RMS_OK;
    candidate *added = insert(start, name, path);
    if (!added) return RMS_ERROR_MEMORY;
    added->is_misnamed = kind == MISNAMED_PLUGIN;
    return RMS_OK;
}

static rms_status add_folder(candidate **list, const char *folder) {
    candidate **start = end_of(list);
    char real[PATH_MAX];
    system_folder *listing = realpath(folder, real) ? system_open_folder(real) : NULL;
    if (!listing) {
        const int folder_error = errno;
        candidate *added = insert(start, "", folder);
        if (!added) return RMS_ERROR_MEMORY;
        added->folder_error = folder_error;
        return RMS_OK;
    }
    rms_status status = RMS_OK;
    for (const char *file; status == RMS_OK && (file = system_read_folder(listing));)
        status = add_file(list, start, real, file);
    system_close_folder(listing);
    return status;
}

/* An entry of a search path is a folder, or else one plugin's own file. */
static rms_status add_entry(candidate **list, const char *entry) {
    const char *slash = strrchr(entry, '/'), *file = slash ? slash + 1 : entry;
    char name[NAME_CAPACITY], folder[PATH_MAX + 2], real[PATH_MAX];
    /* The dot turns "a/b/" into "a/b/.", and an empty folder into the working directory. */
    (void)snprintf(folder, sizeof folder, "%.*s.", (int)(file - entry), entry);
    const bool is_plugin =
        read_file_name(file, name) != OTHER_FILE && system_is_file(entry) && realpath(folder, real);
    return is_plugin ? add_file(list, end_of(list), real, file) : add_folder(list, entry);
}

/* Adds a list of entries between colons. An empty entry is skipped, although in PATH it would mean
 * the working directory. */
static rms_status add_search_path(candidate **list, const char *folders) {
    while (folders && *folders) {
        const size_t length = strcspn(folders, ":");
        char folder[PATH_MAX + 1]; /* if this cuts an entry short, realpath refuses it anyway */
        (void)snprintf(folder, sizeof folder, "%.*s", (int)length, folders);
        if (length > 0) TRY(add_entry(list, folder));
        folders += length + (folders[length] == ':');
    }
    return RMS_OK;
}

#ifdef LINKED_ENTRIES
/* The build lists the entry points that it links into a static library. The program's folder is not
 * searched, since it is not ours, and anyone's files may lie there. */
typedef const rms_backend *entry_function(uint32_t host_abi_version);
entry_function LINKED_ENTRIES;

static rms_status add_own_backends(candidate **list) {
    static const plugin_entry linked[] = {LINKED_ENTRIES};
    for (size_t i = 0; i < sizeof linked / sizeof *linked; i++)
        TRY(add_entry_point(list, linked[i]));
    return RMS_OK;
}
#else
static char core_folder[PATH_MAX];

/* Finds the folder that holds this library, or leaves core_folder empty. It runs as the library
 * loads, since the library's path may be relative and the working directory may change later. */
__attribute__((constructor)) static void find_core_folder(void) {
    char *end = system_find_own_file(core_folder) ? strrchr(core_folder, '/') : core_folder;
    *end = '\0';
}

static rms_status add_own_backends(candidate **list) {
    return *core_folder ? add_folder(list, core_folder) : RMS_OK;
}
#endif

static bool has_well_named(const candidate *list, const char *name) {
    while (list && (list->is_misnamed || strcasecmp(list->name, name) != 0)) list = list->next;
    return list != NULL;
}

/* A misnamed file is no mistake if that backend exists too, as when its file is a link to it. */
static void drop_harmless_misnamed(candidate **list) {
    for (candidate **link = list; *link;) {
        candidate *found = *link;
        if (found->is_misnamed && has_well_named(*list, found->name)) {
            *link = found->next;
            rms_free(found);
        } else {
            link = &found->next;
        }
    }
}

rms_status candidates_find(candidate **list) {
    for (int i = 0; i < MAX_REGISTERED && registered[i]; i++)
        TRY(add_entry_point(list, registered[i]));
    TRY(add_search_path(list, system_getenv("RMSNORM_PLUGIN_PATH")));
    TRY(add_search_path(list, application_folders));
    TRY(add_own_backends(list));
    drop_harmless_misnamed(list);
    for (const candidate *first = *list; first; first = first->next) {
        for (candidate *later = first->next; later; later = later->next) {
            if (!later->hidden_by && strcasecmp(first->name, later->name) == 0)
                later->hidden_by = first;
        }
    }
    return RMS_OK;
}

void candidates_free(candidate **list) {
    for (candidate *found = *list, *next; found; found = next) {
        next = found->next;
        rms_free(found);
    }
}

rms_status candidate_load(const candidate *found, plugin *loaded) {
    if (found->folder_error)
        return FAIL(RMS_ERROR_IO, "cannot read the plugin folder %s: %s", found->path,
                    strerror(found->folder_error));
    if (found->is_misnamed)
        return FAIL(RMS_ERROR_UNAVAILABLE,
                    "%s is not named as a plugin must be; rename it to " PLUGIN_FILE("%s"),
                    found->path, found->name);
    if (found->hidden_by)
        return FAIL(RMS_ERROR_UNAVAILABLE, "hidden by %s, which has the same name and comes first",
                    found->hidden_by->entry ? REGISTERED_ORIGIN : found->hidden_by->path);
    if (found->entry) return plugin_load_entry(found->entry, REGISTERED_ORIGIN, loaded);
    TRY(plugin_load_file(found->path, loaded));
    if (strcasecmp(loaded->backend.name, found->name) != 0)
        return FAIL(RMS_ERROR_UNAVAILABLE,
                    "%s calls itself \"%s\"; name the file " PLUGIN_FILE("%s"), found->path,
                    loaded->backend.name, loaded->backend.name);
    return RMS_OK;
}

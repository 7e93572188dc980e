/* From a specifier such as "cuda:1" to an open device. */
#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#include "common/edit_distance.h"
#include "core/device/device.h"

#define BLANKS " \t\r\n"
enum { MOST_TYPOS = 2 }; /* in a name for which we suggest another */

typedef struct choice {
    char backend[PATH_MAX]; /* "auto", a name or a path */
    int32_t index;
    rms_memory memory; /* 0 for any */
    void *adopted;     /* the application's stream, or NULL */
} choice;

/* Leaves the index at -1 where the text has none. */
static rms_status parse(const char *text, choice *chosen) {
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && strchr(BLANKS, text[length - 1])) length--;
    if (length >= sizeof chosen->backend)
        return FAIL(RMS_ERROR_ARGUMENT, "the backend \"%.40s...\" is longer than any path", text);
    append(chosen->backend, sizeof chosen->backend, "%.*s", (int)length, text);
    if (length == 0) append(chosen->backend, sizeof chosen->backend, "auto");

    char *colon = strrchr(chosen->backend, ':');
    if (!colon) return RMS_OK;
    const size_t digits = strspn(colon + 1, "0123456789");
    if (digits > 0 && digits < 10 && !colon[1 + digits]) {
        chosen->index = (int32_t)strtol(colon + 1, NULL, 10);
        *colon = '\0';
    } else if (!strchr(chosen->backend, '/')) {
        return FAIL(RMS_ERROR_ARGUMENT, "in the backend \"%s\", the index is not a number like 0",
                    chosen->backend);
    }
    return RMS_OK;
}

static rms_status open_loaded(const plugin *loaded, const choice *chosen, rms_device **device) {
    if (chosen->memory) TRY(backend_check_memory(&loaded->backend, chosen->memory));
    if (chosen->adopted) return device_adopt(loaded, chosen->adopted, device);
    return device_open(loaded, chosen->index, device);
}

static rms_status fail_unknown(const candidate *list, const char *name) {
    char known[MESSAGE_CAPACITY] = "auto", notes[MESSAGE_CAPACITY] = "";
    const char *nearest = "auto";
    for (const candidate *found = list; found; found = found->next) {
        if (found->folder_error) {
            append(notes, sizeof notes, "; cannot read the plugin folder %s: %s", found->path,
                   strerror(found->folder_error));
        } else if (!found->hidden_by) {
            append(known, sizeof known, ", %s", found->name);
            if (edit_distance(name, found->name) < edit_distance(name, nearest))
                nearest = found->name;
        }
    }
    if (edit_distance(name, nearest) <= MOST_TYPOS)
        append(notes, sizeof notes, "; did you mean \"%s\"?", nearest);
    if (strstr(name, ".so")) append(notes, sizeof notes, "; for a file, write ./%s", name);
    return FAIL(RMS_ERROR_NOT_FOUND, "unknown backend \"%.200s\"; the backends are %s%s", name,
                known, notes);
}

static rms_status open_named(const candidate *list, const choice *chosen, rms_device **device) {
    for (const candidate *found = list; found; found = found->next) {
        if (found->folder_error || strcasecmp(found->name, chosen->backend) != 0) continue;
        plugin loaded;
        TRY(candidate_load(found, &loaded));
        return open_loaded(&loaded, chosen, device);
    }
    return fail_unknown(list, chosen->backend);
}

/* Loads the candidates that `auto` may take, best first; search order breaks ties. */
static size_t rank_plugins(const candidate *list, rms_memory memory, plugin *ranked,
                           char *reasons) {
    size_t count = 0;
    for (const candidate *found = list; found; found = found->next) {
        plugin loaded;
        if (candidate_load(found, &loaded) != RMS_OK) {
            append(reasons, MESSAGE_CAPACITY, "; %s", rms_last_error());
            continue;
        }
        if (loaded.backend.priority <= 0 || (memory && loaded.backend.memory != memory)) continue;
        size_t at = count++;
        for (; at > 0 && ranked[at - 1].backend.priority < loaded.backend.priority; at--)
            ranked[at] = ranked[at - 1];
        ranked[at] = loaded;
    }
    return count;
}

static rms_status open_best(const candidate *list, const choice *chosen, rms_device **device) {
    size_t count = 0;
    for (const candidate *found = list; found; found = found->next) count++;
    plugin *ranked = rms_allocate(count, sizeof *ranked);
    if (!ranked) return RMS_ERROR_MEMORY;
    char reasons[MESSAGE_CAPACITY] = "";
    count = rank_plugins(list, chosen->memory, ranked, reasons);

    /* Running out of memory says nothing about a backend, so it is no reason to take another. */
    rms_status status = RMS_ERROR_UNAVAILABLE;
    for (size_t i = 0; i < count && status != RMS_OK && status != RMS_ERROR_MEMORY; i++) {
        status = device_open(&ranked[i], chosen->index, device);
        if (status != RMS_OK) append(reasons, sizeof reasons, "; %s", rms_last_error());
    }
    rms_free(ranked);
    if (status == RMS_OK || status == RMS_ERROR_MEMORY) return status;
    return FAIL(RMS_ERROR_UNAVAILABLE, "\"auto\" found no usable backend%s%s",
                chosen->memory ? " for this memory" : "", reasons);
}

static rms_status open_specified(const char *text, rms_location location, void *adopted,
                                 rms_device **device) {
    choice chosen = {.index = -1, .memory = location.memory, .adopted = adopted};
    TRY(parse(text, &chosen));
    if (adopted && (chosen.index >= 0 || strcasecmp(chosen.backend, "auto") == 0))
        return FAIL(RMS_ERROR_ARGUMENT, "name the stream's backend, with no index, and not \"%s\"",
                    text);
    if (location.memory && location.memory != RMS_MEMORY_HOST) {
        if (chosen.index >= 0 && chosen.index != location.index)
            return FAIL(RMS_ERROR_ARGUMENT, "the memory is on device %d, but the backend is \"%s\"",
                        location.index, text);
        chosen.index = location.index;
    }
    if (chosen.index < 0) chosen.index = 0;

    if (strchr(chosen.backend, '/')) {
        plugin loaded;
        TRY(plugin_load_file(chosen.backend, &loaded));
        return open_loaded(&loaded, &chosen, device);
    }
    __attribute__((cleanup(candidates_free))) candidate *list = NULL;
    TRY(candidates_find(&list));
    if (strcasecmp(chosen.backend, "auto") == 0) return open_best(list, &chosen, device);
    return open_named(list, &chosen, device);
}

static rms_status open_chosen(const char *backend, rms_location location, rms_device **device) {
    if (backend && *backend) return open_specified(backend, location, NULL, device);
    const char *variable = secure_getenv("RMSNORM_BACKEND");
    if (!variable || !*variable) return open_specified("", location, NULL, device);
    const rms_status status = open_specified(variable, location, NULL, device);
    if (status == RMS_OK) return RMS_OK;
    return FAIL(status, "RMSNORM_BACKEND=%.200s: %s", variable, rms_last_error());
}

rms_status rms_device_open(const char *backend, rms_device **device) {
    NOT_NULL(device);
    return open_chosen(backend, (rms_location){0}, device);
}

rms_status rms_device_open_for(const char *backend, rms_location location, rms_device **device) {
    NOT_NULL(device);
    if (location.memory < RMS_MEMORY_HOST || location.index < 0)
        return FAIL(RMS_ERROR_ARGUMENT, "there is no memory of kind %d and index %d",
                    location.memory, location.index);
    return open_chosen(backend, location, device);
}

rms_status rms_device_adopt(const char *backend, void *stream, rms_device **device) {
    NOT_NULL(backend);
    NOT_NULL(stream);
    NOT_NULL(device);
    return open_specified(backend, (rms_location){0}, stream, device);
}

static rms_status try_candidate(const candidate *found, rms_backend_report *report) {
    plugin loaded;
    TRY(candidate_load(found, &loaded));
    if (loaded.backend.description) report->description = loaded.backend.description;
    report->priority = loaded.backend.priority;
    report->memory = loaded.backend.memory;
    TRY(device_count(&loaded, &report->device_count));
    rms_device *device;
    TRY(device_open(&loaded, 0, &device));
    rms_device_release(device);
    return RMS_OK;
}

rms_status rms_backend_list(void (*visit)(const rms_backend_report *report, void *user),
                            void *user) {
    NOT_NULL(visit);
    __attribute__((cleanup(candidates_free))) candidate *list = NULL;
    TRY(candidates_find(&list));
    for (const candidate *found = list; found; found = found->next) {
        char problem[MESSAGE_CAPACITY] = "";
        rms_backend_report report = {.size = sizeof report,
                                     .name = found->folder_error ? NULL : found->name,
                                     .path = found->path,
                                     .description = ""};
        if (try_candidate(found, &report) != RMS_OK) {
            append(problem, sizeof problem, "%s", rms_last_error());
            report.problem = problem;
        }
        visit(&report, user);
    }
    return RMS_OK;
}

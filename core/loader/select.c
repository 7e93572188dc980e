/* Opens the device that a specifier names: "auto", a backend's name or a plugin's path, any of
 * which may end in ":INDEX".
 *
 * A backend that is named either opens or fails with the reason, and no other plugin is loaded for
 * it. Only "auto" tries one backend after another, in the order of `ranks_above`. */
#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#include "common/edit_distance.h"
#include "common/private_api.h"
#include "core/device/open_devices.h"
#include "core/loader/file_name.h"
#include "core/loader/search.h"
#include "core/runtime/errors.h"
#include "core/runtime/text.h"
#include "core/system.h"

#define BLANKS " \t\r\n"
enum { MOST_TYPOS = 2 };        /* an unknown name this close to a known one gets a suggestion */
enum { MOST_INDEX_DIGITS = 9 }; /* so that the index fits in an int32_t */
enum { NO_INDEX = -1 };

typedef struct device_request {
    char backend[PATH_MAX]; /* "auto", a name or a path */
    int32_t index;
    rms_memory memory;    /* the kind that the backend must work on, or 0 for any */
    void *adopted_stream; /* the application's stream, for rms_device_adopt; else NULL */
} device_request;

/* Sets the request's backend and, if the text has one, its index. A path may contain colons. */
static rms_status parse_specifier(const char *text, device_request *request) {
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && strchr(BLANKS, text[length - 1])) length--;
    if (length >= sizeof request->backend)
        return FAIL(RMS_ERROR_ARGUMENT, "the backend \"%.40s...\" is longer than any path", text);
    append(request->backend, sizeof request->backend, "%.*s", (int)length, text);
    if (length == 0) append(request->backend, sizeof request->backend, "auto");

    char *colon = strrchr(request->backend, ':');
    if (!colon) return RMS_OK;
    const size_t digits = strspn(colon + 1, "0123456789");
    if (digits > 0 && digits <= MOST_INDEX_DIGITS && !colon[1 + digits]) {
        request->index = (int32_t)strtol(colon + 1, NULL, 10);
        *colon = '\0';
    } else if (!strchr(request->backend, '/')) {
        return FAIL(RMS_ERROR_ARGUMENT, "in the backend \"%s\", the index is not a number like 0",
                    request->backend);
    }
    return RMS_OK;
}

static rms_status open_loaded(const plugin *loaded, const device_request *request,
                              rms_device **device) {
    if (request->memory) TRY(backend_check_memory(&loaded->backend, request->memory));
    if (request->adopted_stream) return device_adopt(loaded, request->adopted_stream, device);
    return device_open(loaded, request->index, device);
}

static rms_status fail_unknown(const candidate *list, const char *name) {
    char known[MESSAGE_CAPACITY] = "auto", notes[MESSAGE_CAPACITY] = "";
    const char *nearest = "auto";
    for (const candidate *found = list; found; found = found->next) {
        if (found->folder_error) {
            append(notes, sizeof notes, "; cannot read the plugin folder %s: %s", found->path,
                   strerror(found->folder_error));
        } else if (!found->hidden_by && !found->is_misnamed) {
            append(known, sizeof known, ", %s", found->name);
            if (edit_distance(name, found->name) < edit_distance(name, nearest))
                nearest = found->name;
        }
    }
    if (strstr(name, ".so")) {
        append(notes, sizeof notes, "; for a file, write ./%s", name);
    } else if (strncasecmp(name, nearest, 1) == 0 && edit_distance(name, nearest) <= MOST_TYPOS) {
        /* Another first letter is seldom a typo: a user who asks for a GPU does not mean the CPU.
         */
        append(notes, sizeof notes, "; did you mean \"%s\"?", nearest);
    } else {
        append(notes, sizeof notes,
               "; a plugin would be a file " PLUGIN_FILE("%.64s") " in RMSNORM_PLUGIN_PATH", name);
    }
    return FAIL(RMS_ERROR_NOT_FOUND, "unknown backend \"%.200s\"; the backends are %s%s", name,
                known, notes);
}

static rms_status open_named(const candidate *list, const device_request *request,
                             rms_device **device) {
    for (const candidate *found = list; found; found = found->next) {
        if (found->folder_error || strcasecmp(found->name, request->backend) != 0) continue;
        plugin loaded;
        TRY(candidate_load(found, &loaded));
        return open_loaded(&loaded, request, device);
    }
    return fail_unknown(list, request->backend);
}

/* A forward-only backend comes after all others, whatever its priority. "auto" cannot know whether
 * a backward will follow, and installing a plugin must not break a program that trains. */
static bool ranks_above(const rms_backend *one, const rms_backend *other) {
    if (!one->backward != !other->backward) return one->backward != NULL;
    return one->priority > other->priority;
}

/* Loads the candidates that "auto" may take into `ranked`, and returns their number. Search order
 * breaks ties. Failures are appended to `reasons`. */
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
        for (; at > 0 && ranks_above(&loaded.backend, &ranked[at - 1].backend); at--)
            ranked[at] = ranked[at - 1];
        ranked[at] = loaded;
    }
    return count;
}

static rms_status open_best(const candidate *list, const device_request *request,
                            rms_device **device) {
    size_t count = 0;
    for (const candidate *found = list; found; found = found->next) count++;
    plugin *ranked = rms_allocate(count, sizeof *ranked);
    if (!ranked) return RMS_ERROR_MEMORY;
    char reasons[MESSAGE_CAPACITY] = "";
    count = rank_plugins(list, request->memory, ranked, reasons);

    /* Running out of memory says nothing about a backend, so it is no reason to take another. */
    rms_status status = RMS_ERROR_UNAVAILABLE;
    for (size_t i = 0; i < count && status != RMS_OK && status != RMS_ERROR_MEMORY; i++) {
        status = device_open(&ranked[i], request->index, device);
        if (status != RMS_OK) append(reasons, sizeof reasons, "; %s", rms_last_error());
    }
    rms_free(ranked);
    if (status == RMS_OK || status == RMS_ERROR_MEMORY) return status;
    return FAIL(RMS_ERROR_UNAVAILABLE, "\"auto\" found no usable backend%s%s",
                request->memory ? " for this memory" : "", reasons);
}

/* `location` is the memory that the device must work on, or all zeros if any will do. */
static rms_status open_specified(const char *text, rms_location location, void *adopted_stream,
                                 rms_device **device) {
    device_request request = {
        .index = NO_INDEX, .memory = location.memory, .adopted_stream = adopted_stream};
    TRY(parse_specifier(text, &request));
    if (adopted_stream && (request.index != NO_INDEX || strcasecmp(request.backend, "auto") == 0))
        return FAIL(RMS_ERROR_ARGUMENT, "name the stream's backend, with no index, and not \"%s\"",
                    text);
    if (location.memory && location.memory != RMS_MEMORY_HOST) {
        if (request.index != NO_INDEX && request.index != location.index)
            return FAIL(RMS_ERROR_ARGUMENT, "the memory is on device %d, but the backend is \"%s\"",
                        location.index, text);
        request.index = location.index;
    }
    if (request.index == NO_INDEX) request.index = 0;

    if (strchr(request.backend, '/')) {
        plugin loaded;
        TRY(plugin_load_file(request.backend, &loaded));
        return open_loaded(&loaded, &request, device);
    }
    __attribute__((cleanup(candidates_free))) candidate *list = NULL;
    TRY(candidates_find(&list));
    if (strcasecmp(request.backend, "auto") == 0) return open_best(list, &request, device);
    return open_named(list, &request, device);
}

/* A specifier that is NULL or empty defers to RMSNORM_BACKEND, which an error then mentions. */
static rms_status open_specified_or_default(const char *backend, rms_location location,
                                            rms_device **device) {
    if (backend && *backend) return open_specified(backend, location, NULL, device);
    const char *variable = system_getenv("RMSNORM_BACKEND");
    if (!variable || !*variable) return open_specified("", location, NULL, device);
    const rms_status status = open_specified(variable, location, NULL, device);
    if (status == RMS_OK) return RMS_OK;
    return FAIL(status, "RMSNORM_BACKEND=%.200s: %s", variable, rms_last_error());
}

rms_status rms_device_open(const char *backend, rms_device **device) {
    NOT_NULL(device);
    return open_specified_or_default(backend, (rms_location){0}, device);
}

rms_status rms_device_open_for(const char *backend, rms_location location, rms_device **device) {
    NOT_NULL(device);
    if (location.memory < RMS_MEMORY_HOST || location.index < 0)
        return FAIL(RMS_ERROR_ARGUMENT, "there is no memory of kind %d and index %d",
                    location.memory, location.index);
    return open_specified_or_default(backend, location, device);
}

rms_status rms_device_adopt(const char *backend, void *stream, rms_device **device) {
    NOT_NULL(backend);
    NOT_NULL(stream);
    NOT_NULL(device);
    return open_specified(backend, (rms_location){0}, stream, device);
}

/* Opening a device can take seconds, so each is opened once. What it says is collected as the JSON
 * report, and the text report is printed from that. */
#include "cli/commands/backends.h"

#include <inttypes.h>
#include <limits.h>
#include <rmsnorm/device.h>
#include <rmsnorm/runtime.h>
#include <stdio.h>
#include <string.h>

#include "cli/options/command_line.h"
#include "cli/report/exit_status.h"
#include "cli/report/json.h"
#include "cli/report/text.h"
#include "common/scoped.h"
#include "common/status.h"

/* --- Collecting --- */

static json_t *features_json(uint64_t features) {
    json_t *names = json_array();
    for (uint64_t bit = 1; bit != 0; bit <<= 1) {
        if (features & bit) add_to_array(&names, text_json(rms_feature_name(bit)));
    }
    return names;
}

static json_t *promises_json(uint32_t promises) {
    json_t *names = json_array();
    if (promises & RMS_PROMISE_ACCURATE) add_to_array(&names, text_json("accurate"));
    if (promises & RMS_PROMISE_FULL_RANGE) add_to_array(&names, text_json("full range"));
    if (promises & RMS_PROMISE_SAME_BITS) add_to_array(&names, text_json("same bits"));
    if (promises & RMS_FLUSHES_SUBNORMALS) add_to_array(&names, text_json("flushes subnormals"));
    return names;
}

static json_t *device_json(const rms_backend_report *backend, int32_t index) {
    /* Two plugins may have one name, so a plugin is opened by its path. */
    char specifier[PATH_MAX];
    (void)snprintf(specifier, sizeof specifier, "%s:%" PRId32,
                   *backend->path ? backend->path : backend->name, index);
    SCOPED(rms_device) *device = NULL;
    const bool is_usable = rms_device_open(specifier, &device) == RMS_OK;

    json_t *json = json_object();
    add_to_object(&json, "index", json_integer(index));
    add_to_object(&json, "problem", text_json(is_usable ? NULL : rms_last_error()));
    if (!is_usable) return json;

    const rms_device_info *info = rms_device_get_info(device);
    add_to_object(&json, "name", text_json(rms_device_name(device)));
    add_to_object(&json, "description", text_json(info->description));
    add_to_object(&json, "features", features_json(info->features));
    add_to_object(&json, "forward_only", json_boolean(!(info->features & RMS_FEATURE_BACKWARD)));
    add_to_object(&json, "promises", promises_json(info->promises));
    return json;
}

/* `list` points to the JSON array of backends. */
static void collect_backend(const rms_backend_report *backend, void *list) {
    json_t *devices = json_array();
    for (int32_t i = 0; !backend->problem && i < backend->device_count; i++)
        add_to_array(&devices, device_json(backend, i));

    json_t *json = json_object();
    add_to_object(&json, "name", text_json(backend->name));
    add_to_object(&json, "path", text_json(backend->path));
    add_to_object(&json, "description", text_json(backend->description));
    add_to_object(&json, "priority", json_integer(backend->priority));
    add_to_object(&json, "problem", text_json(backend->problem));
    add_to_object(&json, "devices", devices);
    add_to_array(list, json);
}

/* --- Printing as text --- */

static bool has_text(const json_t *object, const char *key) {
    return json_string_length(json_object_get(object, key)) > 0;
}

static escaped_text text_or(const json_t *object, const char *key, const char *fallback) {
    return escaped(has_text(object, key) ? json_string_value(json_object_get(object, key))
                                         : fallback);
}

/* A long list goes on in further lines, under its first name. */
static void print_names(const json_t *device, const char *key) {
    enum { LINE_WIDTH = 80 };
    const json_t *names = json_object_get(device, key);
    const size_t count = json_array_size(names);
    const int indent = printf("    %-9s", key);
    int column = indent;
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (column + (int)strlen(name) + (int)strlen(" ,") > LINE_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf(" %s%s", name, i + 1 < count ? "," : "");
    }
    puts(count == 0 ? " none" : "");
}

static void print_device(const json_t *device, size_t index) {
    printf("  device %-4zu ", index);
    if (has_text(device, "problem")) {
        printf("unusable: %s\n", text_or(device, "problem", "").text);
        return;
    }
    puts(text_or(device, "description", "").text);
    print_names(device, "features");
    print_names(device, "promises");
    if (json_is_true(json_object_get(device, "forward_only")))
        puts("    forward-only, so auto prefers any other backend that can use the memory");
}

static void print_backend(const json_t *backend) {
    /* A folder that could not be searched is listed too, and has no name. */
    printf("%s", text_or(backend, "name", "(a search folder)").text);
    if (has_text(backend, "description")) printf(": %s", text_or(backend, "description", "").text);
    printf("\n  path        %s\n", text_or(backend, "path", "(linked in)").text);
    if (has_text(backend, "problem")) {
        printf("  unusable    %s\n\n", text_or(backend, "problem", "").text);
        return;
    }
    const int priority = (int)json_integer_value(json_object_get(backend, "priority"));
    printf("  priority    %d%s\n", priority, priority == 0 ? " (never chosen by auto)" : "");
    const json_t *devices = json_object_get(backend, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++)
        print_device(json_array_get(devices, i), i);
    putchar('\n');
}

/* --- The command --- */

static rms_status list_backends(const command_line *line) {
    json_auto_t *backends = json_array();
    TRY(rms_backend_list(collect_backend, &backends));
    if (!backends) return FAIL(RMS_ERROR_MEMORY, "out of memory for the list of backends");

    /* If this fails, the error is returned only after the list has been printed. */
    SCOPED(rms_device) *device = NULL;
    const rms_status selection_status = rms_device_open(line->backend, &device);
    const char *selected = device ? rms_device_name(device) : NULL;
    if (line->json) {
        json_t *report = json_object();
        add_to_object(&report, "selected", text_json(selected));
        add_to_object(&report, "problem", text_json(device ? NULL : rms_last_error()));
        add_to_object(&report, "backends", json_incref(backends));
        TRY(print_json(report));
    } else {
        for (size_t i = 0; i < json_array_size(backends); i++)
            print_backend(json_array_get(backends, i));
        printf("selected: %s\n", selected ? escaped(selected).text : "none");
    }
    return selection_status;
}

static int run(const invocation *call) {
    const command_line line = parse_command_line(call, NULL);
    return list_backends(&line) == RMS_OK ? EXIT_OK : report_last_error();
}

const command_info backends_command = {
    .name = "backends",
    .summary = "List the backends and what they can do",
    .usage = "[OPTION...]",
    .description = "List every backend that was found, with its devices and what they can do, or "
                   "with the reason why it cannot be used. The last line names the device that "
                   "other commands would use.",
    .examples = "rmsnorm backends\nRMSNORM_PLUGIN_PATH=$HOME/plugins rmsnorm backends",
    .accepted = {.backend = true, .json = true},
    .run = run,
};

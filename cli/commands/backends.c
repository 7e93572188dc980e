#include <inttypes.h>

#include "cli/cli.h"

static const char *const promise_names[] = {"accurate", "full range", "same bits",
                                            "flushes subnormals"};

static json_t *describe_device(const rms_backend_report *backend, int32_t index) {
    char specifier[4096];
    (void)snprintf(specifier, sizeof specifier, "%s:%" PRId32,
                   *backend->path ? backend->path : backend->name, index);
    SCOPED(rms_device) *device = NULL;
    if (rms_device_open(specifier, &device) != RMS_OK) {
        return json_pack("{s:i, s:o}", "index", index, "problem", cli_json_text(rms_last_error()));
    }
    const rms_device_info *info = rms_device_get_info(device);
    json_t *features = json_array(), *promises = json_array();
    for (uint64_t bit = 1; bit != 0; bit <<= 1) {
        if (info->features & bit) cli_json_append(&features, json_string(rms_feature_name(bit)));
    }
    for (size_t i = 0; i < sizeof promise_names / sizeof promise_names[0]; i++) {
        if (info->promises >> i & 1) cli_json_append(&promises, json_string(promise_names[i]));
    }
    return json_pack("{s:i, s:n, s:o, s:o, s:o, s:o}", "index", index, "problem", "name",
                     cli_json_text(rms_device_name(device)), "description",
                     cli_json_text(info->description), "features", features, "promises", promises);
}

static void add_backend(const rms_backend_report *backend, void *backends) {
    json_t *devices = json_array();
    for (int32_t i = 0; !backend->problem && i < backend->device_count; i++) {
        cli_json_append(&devices, describe_device(backend, i));
    }
    cli_json_append(
        backends, json_pack("{s:o, s:o, s:o, s:i, s:o, s:o}", "name", cli_json_text(backend->name),
                            "path", cli_json_text(backend->path), "description",
                            cli_json_text(backend->description), "priority", backend->priority,
                            "problem", cli_json_text(backend->problem), "devices", devices));
}

static bool has(const json_t *object, const char *key) {
    return json_string_length(json_object_get(object, key)) > 0;
}

static cli_text field(const json_t *object, const char *key) {
    return cli_safe(has(object, key) ? json_string_value(json_object_get(object, key)) : "");
}

static void print_list(const json_t *device, const char *key) {
    const json_t *list = json_object_get(device, key);
    printf("    %-9s %s", key, json_array_size(list) ? "" : "none");
    for (size_t i = 0; i < json_array_size(list); i++) {
        printf("%s%s", i ? ", " : "", json_string_value(json_array_get(list, i)));
    }
    putchar('\n');
}

static void print_backend(const json_t *backend) {
    printf("%s%s%s\n", has(backend, "name") ? field(backend, "name").text : "(a search folder)",
           has(backend, "description") ? ": " : "", field(backend, "description").text);
    printf("  path        %s\n",
           has(backend, "path") ? field(backend, "path").text : "(linked in)");
    if (has(backend, "problem")) {
        printf("  unusable    %s\n\n", field(backend, "problem").text);
        return;
    }
    const int priority = (int)json_integer_value(json_object_get(backend, "priority"));
    printf("  priority    %d%s\n", priority, priority == 0 ? " (never chosen by auto)" : "");
    const json_t *devices = json_object_get(backend, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        if (has(device, "problem")) {
            printf("  device %-4zu unusable: %s\n", i, field(device, "problem").text);
        } else {
            printf("  device %-4zu %s\n", i, field(device, "description").text);
            print_list(device, "features");
            print_list(device, "promises");
        }
    }
    putchar('\n');
}

/* The listing is printed even where the selected backend fails: that is when it is needed. */
static rms_status report(json_t *backends, const cli_options *options) {
    SCOPED(rms_device) *device = NULL;
    const rms_status opened = rms_device_open(options->backend, &device);
    char problem[2048];
    (void)snprintf(problem, sizeof problem, "%s", opened == RMS_OK ? "" : rms_last_error());
    const char *selected = device ? rms_device_name(device) : NULL;
    rms_status printed = RMS_OK;
    if (options->json) {
        printed = cli_print_json(json_pack("{s:o, s:o, s:O}", "selected", cli_json_text(selected),
                                           "problem", cli_json_text(device ? NULL : problem),
                                           "backends", backends));
    } else {
        for (size_t i = 0; i < json_array_size(backends); i++)
            print_backend(json_array_get(backends, i));
        printf("selected: %s\n", device ? cli_safe(selected).text : "none");
    }
    return opened == RMS_OK ? printed : rms_set_error(opened, "%s", problem);
}

int cli_backends(int argc, char **argv) {
    static const struct argp argp = {
        .doc = "List every plugin found: its devices and what they can do, or why it is unusable. "
               "The last line names the device that other commands would use.\v"
               "Example:\n  RMSNORM_PLUGIN_PATH=$HOME/plugins rmsnorm backends",
    };
    const cli_options options = cli_parse(&argp, NULL, CLI_BACKEND | CLI_JSON, argc, argv);
    json_auto_t *backends = json_array();
    rms_status status = rms_backend_list(add_backend, &backends);
    if (!backends) status = rms_set_error(RMS_ERROR_MEMORY, "out of memory for the list");
    if (status == RMS_OK) status = report(backends, &options);
    return cli_status(status);
}

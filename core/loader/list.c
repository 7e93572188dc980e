/* rms_backend_list: tries every backend that the search finds, and reports how each one fared. */
#include "core/device/open_devices.h"
#include "core/loader/search.h"
#include "core/runtime/errors.h"
#include "core/runtime/text.h"

/* Fills in the report as far as the candidate gets, so a backend that fails is still described. */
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
        /* The message is copied, since `visit` may make calls that replace rms_last_error. */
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

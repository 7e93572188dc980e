/* Opens a model, in the first format that recognizes its path. */
#include <limits.h>
#include <rmsnorm/model.h>
#include <string.h>
#include <sys/stat.h>

#include "common/scoped.h"
#include "common/status.h"
#include "common/system_error.h"
#include "io/models/format.h"
#include "io/models/model.h"
#include "io/models/transformers/transformers.h"
#include "io/support/text.h"

static const model_format *const formats[] = {&transformers_format};
enum { FORMAT_COUNT = sizeof formats / sizeof(const model_format *) };

static rms_status read_model(rms_model *model) {
    struct stat info;
    if (stat(model->path, &info) != 0)
        return error_in(model->path, system_error("open the folder"));
    for (int i = 0; i < FORMAT_COUNT; i++)
        if (formats[i]->recognizes(model->path, &info)) return formats[i]->read(model);
    return FAIL(RMS_ERROR_ARGUMENT, "%s is a file; give the folder that holds config.json",
                model->path);
}

static char *without_final_slashes(const char *path) {
    int length = (int)strnlen(path, INT_MAX);
    while (length > 1 && path[length - 1] == '/') length--;
    return format_text("%.*s", length, path);
}

rms_status rms_model_open(const char *folder, rms_model **model) {
    NOT_NULL(folder);
    NOT_NULL(model);
    SCOPED(rms_model) *opened = rms_allocate(1, sizeof *opened);
    if (!opened) return RMS_ERROR_MEMORY;
    opened->path = without_final_slashes(folder);
    if (!opened->path) return RMS_ERROR_MEMORY;

    TRY(read_model(opened));
    model_finish(opened);
    *model = opened;
    opened = NULL;
    return RMS_OK;
}

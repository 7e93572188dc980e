/* Opens a model, in the first format that recognizes its path. */
#include <limits.h>
#include <rmsnorm/model.h>
#include <string.h>

#include "common/scoped.h"
#include "common/status.h"
#include "common/system_error.h"
#include "io/files/formats/gguf/gguf.h"
#include "io/models/format.h"
#include "io/models/gguf/gguf.h"
#include "io/models/model.h"
#include "io/models/transformers/transformers.h"
#include "io/support/text.h"
#include "io/system.h"

static const model_format *const formats[] = {&transformers_format, &gguf_model_format};
enum { FORMAT_COUNT = sizeof formats / sizeof(const model_format *) };

static rms_status read_model(rms_model *model) {
    file_status info;
    if (!system_status_of_path(model->path, &info))
        return error_in(model->path, system_error("open the model"));
    for (int i = 0; i < FORMAT_COUNT; i++)
        if (formats[i]->recognizes(model->path, info.is_folder)) return formats[i]->read(model);
    return FAIL(RMS_ERROR_ARGUMENT,
                "%s is a file; give the folder that holds config.json, or a GGUF file",
                model->path);
}

static char *without_final_slashes(const char *path) {
    int length = (int)strnlen(path, INT_MAX);
    while (length > 1 && path[length - 1] == '/') length--;
    return format_text("%.*s", length, path);
}

/* A download of a GGUF model is a folder too, and may even have a config.json. It may hold several
 * models, so the user must choose. */
static rms_status suggest_gguf_file(const char *folder, rms_status status) {
    char name[NAME_MAX + 1];
    if (!system_find_in_folder(folder, "*" GGUF_EXTENSION, name)) return status;
    return FAIL(status, "%s; or, for a GGUF model, give its file, such as %s/%s", rms_last_error(),
                folder, name);
}

rms_status rms_model_open(const char *path, rms_model **model) {
    NOT_NULL(path);
    NOT_NULL(model);
    SCOPED(rms_model) *opened = rms_allocate(1, sizeof *opened);
    if (!opened) return RMS_ERROR_MEMORY;
    opened->path = without_final_slashes(path);
    if (!opened->path) return RMS_ERROR_MEMORY;

    const rms_status status = read_model(opened);
    TRY(status == RMS_ERROR_NOT_FOUND ? suggest_gguf_file(opened->path, status) : status);
    model_finish(opened);
    *model = opened;
    opened = NULL;
    return RMS_OK;
}

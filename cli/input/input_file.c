#include "cli/input/input_file.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/input/raw_file.h"
#include "common/status.h"

static bool is_file(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && !S_ISDIR(info.st_mode);
}

const char *split_tensor_argument(const char *argument, char path[PATH_MAX]) {
    (void)snprintf(path, PATH_MAX, "%s", argument);
    if (is_file(path)) return NULL;
    for (char *colon = strchr(path, ':'); colon; colon = strchr(colon + 1, ':')) {
        *colon = '\0';
        if (is_file(path)) return argument + (colon - path) + 1;
        *colon = ':';
    }
    /* There is no such file. Drop what looks like a NAME, so that the error names just the file. */
    char *extension = strstr(path, ".safetensors:");
    if (!extension) extension = strstr(path, ".gguf:");
    if (extension) *strchr(extension, ':') = '\0';
    return NULL;
}

static bool is_same_file(const char *first_path, const char *second_path) {
    struct stat first, second;
    return stat(first_path, &first) == 0 && stat(second_path, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

rms_status require_not_output(const char *path, const command_line *line) {
    if (!line->output_path || !is_same_file(path, line->output_path)) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "the output %s is the input %s, which would be lost",
                line->output_path, path);
}

rms_status input_file_open(const char *argument, const command_line *line, shape_knowledge shape,
                           input_file *input) {
    char path[PATH_MAX];
    input->tensor_name = split_tensor_argument(argument, path);
    TRY(require_not_output(path, line));
    TRY(raw_file_open(path, &line->raw, &input->file));
    input->may_be_bf16 = raw_file_may_be_bf16(path, input->file);

    const rms_file_entry *entry = rms_file_at(input->file, 0); /* A raw file has no other. */
    switch (raw_shape_naming(&line->raw, path) ? SHAPE_UNKNOWN : shape) {
    case SHAPE_UNKNOWN: return raw_file_require_whole_shape(path, &line->raw, entry);
    case SHAPE_SOME_LAST_AXES: return raw_file_require_certain_dtype(path, &line->raw, entry);
    case SHAPE_CHECKED_LATER: break;
    }
    return RMS_OK;
}

rms_status open_model(const char *path, rms_model **model) {
    const rms_status status = rms_model_open(path, model);
    struct stat info;
    if (status == RMS_OK || stat(path, &info) == 0) return status;
    return FAIL(status, "%s; give the path of a folder or a GGUF file, since nothing is downloaded",
                rms_last_error());
}

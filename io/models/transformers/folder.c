#include "io/models/transformers/folder.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/scoped.h"
#include "common/status.h"
#include "io/files/formats/unrecognized.h"
#include "io/support/input_file.h"
#include "io/support/json.h"
#include "io/support/text.h"
#include "io/system.h"

/* The byte order marks, which some editors put at the start of a text. */
#define UTF8_MARK "\xef\xbb\xbf"
#define UTF16_LITTLE_ENDIAN_MARK "\xff\xfe"
#define UTF16_BIG_ENDIAN_MARK "\xfe\xff"

bool folder_has(const model_folder *folder, const char *name) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder->path, name);
    return system_has_name(path);
}

bool stays_inside_folder(const char *name) {
    const bool goes_up = strcmp(name, "..") == 0 || starts_with(name, "../") ||
                         ends_with(name, "/..") || strstr(name, "/../");
    return !goes_up && !starts_with(name, "/");
}

static rms_status read_json_file(const char *path, size_t flags, json_t **object) {
    SCOPED(input_file) input;
    TRY(input_open(path, &input));
    file_start start;
    TRY(input_read_start(&input, &start));
    TRY(refuse_foreign_format(&start));
    if (starts_with(start.bytes, UTF16_LITTLE_ENDIAN_MARK) ||
        starts_with(start.bytes, UTF16_BIG_ENDIAN_MARK))
        return FAIL(RMS_ERROR_FORMAT, "it is UTF-16; save it as UTF-8");
    const int64_t offset = starts_with(start.bytes, UTF8_MARK) ? (int64_t)strlen(UTF8_MARK) : 0;
    return read_json(&input, offset, input.size - offset, flags, object);
}

rms_status folder_read_json(const model_folder *folder, const char *name, size_t flags,
                            json_t **object) {
    SCOPED(char) *path = format_text("%s/%s", folder->path, name);
    if (!path) return RMS_ERROR_MEMORY;
    return error_in(path, read_json_file(path, flags | JSON_DECODE_INT_AS_REAL, object));
}

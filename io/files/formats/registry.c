#include "io/files/formats/registry.h"

#include <string.h>
#include <strings.h>

#include "common/status.h"
#include "io/files/formats/gguf/gguf.h"
#include "io/files/formats/npy.h"
#include "io/files/formats/safetensors.h"

/* The first that recognizes a file reads it. safetensors has no magic number, so it stays last. */
static const file_format *const formats[] = {&npy_format, &gguf_format, &safetensors_format};
enum { FORMAT_COUNT = sizeof formats / sizeof(const file_format *) };

const file_format *format_for_reading(const file_start *start) {
    for (int i = 0; i < FORMAT_COUNT; i++)
        if (formats[i]->recognizes(start)) return formats[i];
    return NULL;
}

rms_status format_for_saving(const char *path, const file_format **format) {
    const char *extension = strrchr(path, '.');
    for (int i = 0; extension && i < FORMAT_COUNT; i++) {
        *format = formats[i];
        if (formats[i]->extension && strcasecmp(extension, formats[i]->extension) == 0)
            return RMS_OK;
    }
    return FAIL(RMS_ERROR_ARGUMENT, "an output's name must end in .safetensors or .npy");
}

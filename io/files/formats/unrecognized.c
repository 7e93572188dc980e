#include "io/files/formats/unrecognized.h"

#include <inttypes.h>
#include <string.h>

#include "common/status.h"
#include "io/support/json.h"
#include "io/support/text.h"

#define ZIP_ARCHIVE                                                                                \
    "a zip archive, as .npz and .pt files are; save the tensors as safetensors or .npy"
#define BEFORE_GGUF "in one of the formats that ggml had before GGUF; convert it to GGUF"
#define PICKLE "a Python pickle; save the tensors as safetensors or .npy"

static const struct {
    const char *magic, *description;
} foreign_formats[] = {
    {"version https://git-lfs", "a Git LFS pointer; run `git lfs pull` to get the file itself"},
    {"PK\3\4", ZIP_ARCHIVE},
    {"PK\5\6", ZIP_ARCHIVE}, /* an empty one */
    {"\x80\2", PICKLE},      /* the second byte is the protocol */
    {"\x80\3", PICKLE},
    {"\x80\4", PICKLE},
    {"\x80\5", PICKLE},
    /* "ggjt", "ggmf" and "ggml", as little-endian integers. */
    {"tjgg", BEFORE_GGUF},
    {"fmgg", BEFORE_GGUF},
    {"lmgg", BEFORE_GGUF},
};

rms_status refuse_foreign_format(const file_start *start) {
    for (size_t i = 0; i < sizeof foreign_formats / sizeof *foreign_formats; i++) {
        if (starts_with(start->bytes, foreign_formats[i].magic))
            return FAIL(RMS_ERROR_FORMAT, "it is %s", foreign_formats[i].description);
    }
    return RMS_OK;
}

rms_status explain_unrecognized_file(const file_start *start, int64_t size) {
    TRY(refuse_foreign_format(start));

    /* It may be a safetensors file that ends before its header starts, or whose header is too long.
     * Such a file starts with the header's length, and then a brace. */
    uint64_t header_bytes;
    memcpy(&header_bytes, start->bytes, sizeof header_bytes);
    if (size <= (int64_t)sizeof header_bytes)
        return FAIL(RMS_ERROR_FORMAT,
                    "it is %s: it has %" PRId64 " bytes; save or download it again",
                    size ? "cut short" : "empty", size);
    if (start->bytes[sizeof header_bytes] == '{')
        return FAIL(RMS_ERROR_FORMAT, "its header claims %" PRIu64 " bytes; the limit is %d",
                    header_bytes, MAX_JSON_BYTES);
    return FAIL(
        RMS_ERROR_FORMAT,
        "it is not a safetensors, .npy or GGUF file; save the tensors in one of those formats");
}

#include "io/files/formats/gguf/cursor.h"

#include <inttypes.h>
#include <string.h>

#include "common/status.h"
#include "io/files/file.h"

rms_status cursor_require_room(const gguf_cursor *cursor, uint64_t count, int item_bytes) {
    /* The count is checked first, so that the product cannot overflow. */
    const int64_t end =
        count <= MAX_GGUF_HEADER_BYTES ? cursor->position + (int64_t)count * item_bytes : INT64_MAX;
    if (end > MAX_GGUF_HEADER_BYTES)
        return FAIL(RMS_ERROR_FORMAT, "its header claims more than the limit of %d bytes",
                    MAX_GGUF_HEADER_BYTES);
    return input_require_size(cursor->input, end, "a field of its header");
}

rms_status cursor_skip(gguf_cursor *cursor, uint64_t count, int item_bytes) {
    TRY(cursor_require_room(cursor, count, item_bytes));
    cursor->position += (int64_t)count * item_bytes;
    return RMS_OK;
}

/* Gives the next bytes, which stay valid until the next read. They must fit into the buffer. */
static rms_status take_bytes(gguf_cursor *cursor, size_t count, const unsigned char **bytes) {
    const int64_t start = cursor->position;
    TRY(cursor_skip(cursor, count, 1));
    if (cursor->position > cursor->buffer_end) {
        const int64_t left = cursor->input->size - start, room = sizeof cursor->buffer;
        cursor->buffer_start = start;
        cursor->buffer_end = start + (left < room ? left : room);
        TRY(input_read(cursor->input, start, cursor->buffer_end - start, cursor->buffer));
    }
    *bytes = cursor->buffer + (start - cursor->buffer_start);
    return RMS_OK;
}

rms_status cursor_read_integer(gguf_cursor *cursor, int bytes, uint64_t *value) {
    const unsigned char *stored = NULL;
    TRY(take_bytes(cursor, (size_t)bytes, &stored));
    *value = 0;
    for (int i = 0; i < bytes; i++)
        *value = *value << 8 | stored[cursor->is_big_endian ? i : bytes - 1 - i];
    return RMS_OK;
}

rms_status cursor_read_text(gguf_cursor *cursor, size_t length, gguf_text *text) {
    const unsigned char *stored = NULL;
    TRY(take_bytes(cursor, length, &stored));
    memcpy(text->text, stored, length);
    text->text[length] = '\0';
    return RMS_OK;
}

rms_status cursor_read_name(gguf_cursor *cursor, const char *what, gguf_text *name) {
    uint64_t length = 0;
    TRY(cursor_read_integer(cursor, sizeof length, &length));
    if (length > MAX_GGUF_TEXT_BYTES)
        return FAIL(RMS_ERROR_FORMAT, "%s claims %" PRIu64 " bytes; the limit is %d", what, length,
                    MAX_GGUF_TEXT_BYTES);
    TRY(cursor_read_text(cursor, length, name));
    if (length > 0 && strlen(name->text) == length) return RMS_OK;
    return FAIL(RMS_ERROR_FORMAT, "%s is empty or has a zero byte" FILE_IS_DAMAGED, what);
}

#include "io/support/input_file.h"

#include <inttypes.h>

#include "common/status.h"
#include "common/system_error.h"
#include "io/system.h"

rms_status input_open(const char *path, input_file *input) {
    input->fd = system_open_to_read(path);
    file_status info;
    if (input->fd < 0 || !system_status_of_file(input->fd, &info)) return system_error("open it");
    if (info.is_folder)
        return FAIL(RMS_ERROR_IO, "it is a folder, not a regular file; name a file in it");
    if (!info.is_regular)
        return FAIL(RMS_ERROR_IO, "it is a pipe or a device, not a regular file; save its content "
                                  "to a file first");
    input->size = info.size;
    input->modified = info.modified;
    return RMS_OK;
}

void release_input_file(const input_file *input) {
    if (input->fd >= 0) system_close(input->fd);
}

/* A write sets the modification time before it changes the data, so a check after each read misses
 * none. A rename changes neither the time nor the file that the descriptor refers to. */
static rms_status require_unchanged(const input_file *input) {
    file_status info;
    if (!system_status_of_file(input->fd, &info)) return system_error("read it");
    const bool has_same_time = info.modified.tv_sec == input->modified.tv_sec &&
                               info.modified.tv_nsec == input->modified.tv_nsec;
    if (info.size == input->size && has_same_time) return RMS_OK;
    return FAIL(RMS_ERROR_IO,
                "it was changed while it was being read; try again once it is written");
}

rms_status input_read(const input_file *input, int64_t offset, int64_t bytes, void *into) {
    for (int64_t done = 0; done < bytes;) {
        const int64_t received =
            system_read_at(input->fd, offset + done, bytes - done, (char *)into + done);
        if (received < 0) return system_error("read it");
        if (received == 0)
            return FAIL(RMS_ERROR_FORMAT,
                        "it was cut short while it was open; try again once it is written");
        done += received;
    }
    return require_unchanged(input);
}

rms_status input_require_size(const input_file *input, int64_t end, const char *part) {
    if (end <= input->size) return RMS_OK;
    return FAIL(RMS_ERROR_FORMAT,
                "it is cut short: it has %" PRId64 " bytes, and %s ends at byte %" PRId64
                "; save or download it again",
                input->size, part, end);
}

rms_status input_read_start(const input_file *input, file_start *start) {
    const int64_t room = sizeof start->bytes - 1;
    *start = (file_start){0};
    return input_read(input, 0, input->size < room ? input->size : room, start->bytes);
}

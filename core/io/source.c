#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "file.h"

rms_status system_error(const char *action) {
    const rms_status status = errno == ENOENT ? RMS_ERROR_NOT_FOUND : RMS_ERROR_IO;
    return rms_set_error(status, "cannot %s: %s", action, strerror(errno));
}

rms_status error_in(const char *place, rms_status status) {
    if (status == RMS_OK) return RMS_OK;
    return rms_set_error(status, "%s: %s", *place ? place : "the empty path", rms_last_error());
}

char *format_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = rms_allocate(size, 1);
    if (!text) return NULL;
    va_start(arguments, format);
    (void)vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool ends_with(const char *text, const char *end) {
    const size_t length = strlen(text), end_length = strlen(end);
    return length >= end_length && strcmp(text + length - end_length, end) == 0;
}

rms_status source_open(const char *path, source *opened) {
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    opened->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat info;
    if (opened->fd < 0 || fstat(opened->fd, &info) != 0) return system_error("open it");
    if (!S_ISREG(info.st_mode)) {
        return rms_set_error(RMS_ERROR_IO, "it is %s, not a regular file",
                             S_ISDIR(info.st_mode) ? "a folder" : "a pipe or a device");
    }
    opened->size = info.st_size;
    return RMS_OK;
}

void source_close(source *opened) {
    if (opened->fd >= 0) (void)close(opened->fd);
    opened->fd = -1;
}

rms_status source_read(const source *from, int64_t offset, int64_t bytes, void *into) {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t got = TEMP_FAILURE_RETRY(
            pread(from->fd, (char *)into + done, (size_t)(bytes - done), offset + done));
        if (got < 0) return system_error("read it");
        if (got == 0) return rms_set_error(RMS_ERROR_FORMAT, "it was cut short while it was open");
        done += got;
    }
    return RMS_OK;
}

rms_status source_require(const source *from, int64_t end, const char *what) {
    if (end <= from->size) return RMS_OK;
    return rms_set_error(RMS_ERROR_FORMAT,
                         "it is cut short: it has %" PRId64 " bytes, and %s ends at byte %" PRId64,
                         from->size, what, end);
}

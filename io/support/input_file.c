#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/files/file.h"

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
    opened->modified = info.st_mtim;
    return RMS_OK;
}

void source_close(const source *opened) {
    if (opened->fd >= 0) (void)close(opened->fd);
}

/* A write sets the modification time before it changes the data, so a check after each read misses
 * none. A rename changes neither the time nor the file that the descriptor refers to. */
static rms_status require_unchanged(const source *from) {
    struct stat info;
    if (fstat(from->fd, &info) != 0) return system_error("read it");
    if (info.st_size == from->size && info.st_mtim.tv_sec == from->modified.tv_sec &&
        info.st_mtim.tv_nsec == from->modified.tv_nsec) {
        return RMS_OK;
    }
    return rms_set_error(RMS_ERROR_IO,
                         "it was changed while it was being read; try again once it is written");
}

rms_status source_read(const source *from, int64_t offset, int64_t bytes, void *into) {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t got = TEMP_FAILURE_RETRY(
            pread(from->fd, (char *)into + done, (size_t)(bytes - done), offset + done));
        if (got < 0) return system_error("read it");
        if (got == 0) return rms_set_error(RMS_ERROR_FORMAT, "it was cut short while it was open");
        done += got;
    }
    return require_unchanged(from);
}

rms_status source_require(const source *from, int64_t end, const char *what) {
    if (end <= from->size) return RMS_OK;
    return rms_set_error(RMS_ERROR_FORMAT,
                         "it is cut short: it has %" PRId64 " bytes, and %s ends at byte %" PRId64,
                         from->size, what, end);
}

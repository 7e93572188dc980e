/* Reporting that a system call on a file failed. */
#ifndef COMMON_SYSTEM_ERROR_H
#define COMMON_SYSTEM_ERROR_H

#include <errno.h>
#include <rmsnorm/runtime.h>
#include <string.h>

/* Turns errno into a status, and into a message such as "cannot open it: Permission denied", in
 * which "open it" is the action. */
static inline rms_status system_error(const char *action) {
    const rms_status status = errno == ENOENT ? RMS_ERROR_NOT_FOUND : RMS_ERROR_IO;
    rms_set_error(status, "cannot %s: %s", action, strerror(errno));
    return status;
}

#endif

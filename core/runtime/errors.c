#include "core/runtime/errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[MESSAGE_CAPACITY];

const char *rms_last_error(void) { return last_error; }

rms_status rms_set_error(rms_status status, const char *format, ...) {
    /* The message is built aside, since an argument may be last_error itself. */
    char message[MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
    return status;
}

const char *rms_status_name(rms_status status) {
    switch (status) {
    case RMS_OK: return "success";
    case RMS_ERROR_ARGUMENT: return "invalid argument";
    case RMS_ERROR_UNSUPPORTED: return "unsupported";
    case RMS_ERROR_UNAVAILABLE: return "unavailable";
    case RMS_ERROR_NOT_FOUND: return "not found";
    case RMS_ERROR_MEMORY: return "out of memory";
    case RMS_ERROR_DEVICE: return "device failure";
    case RMS_ERROR_IO: return "input or output failure";
    case RMS_ERROR_FORMAT: return "bad format";
    }
    return "unknown";
}

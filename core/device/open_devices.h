/* Opens, shares and closes devices.
 *
 * A backend's device is opened once, however often it is asked for, and closes when its last
 * reference is released. Any thread may call these functions. The slots `open`, `adopt`, `close`
 * and `device_count` run under one lock, as the plugin ABI promises. */
#ifndef CORE_DEVICE_OPEN_DEVICES_H
#define CORE_DEVICE_OPEN_DEVICES_H

#include "core/device/device.h"

/* The count is at least 1: a backend with no device is RMS_ERROR_UNAVAILABLE. */
rms_status device_count(const plugin *loaded, int32_t *count);

rms_status device_open(const plugin *loaded, int32_t index, rms_device **device);

/* Opens a device in the context of an application's stream. It is never shared, and gets an index
 * that no other device of its backend has. */
rms_status device_adopt(const plugin *loaded, void *stream, rms_device **device);

#endif

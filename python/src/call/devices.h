// Finds the device for a call. Opening one reads folders, which takes longer than most calls, so
// each answer is cached together with the environment variables that it depends on.
//
// Everything here needs the GIL, which also guards the cache. A device is never closed.
#ifndef PYTHON_CALL_DEVICES_H
#define PYTHON_CALL_DEVICES_H

#include <rmsnorm/device.h>

#include "python/src/support/nanobind.h"

// The location to give if the device may work on any kind of memory.
constexpr rms_location any_location{};

// Does what rms_device_open_for does, except that host arrays may also name a backend for another
// kind of memory. They then have to be copied to it. "" asks for the default backend.
rms_device *device_for(const char *backend, rms_location location);

// The same, where `backend` is a name, a path or None.
rms_device *device_for(nb::handle backend, rms_location location);

// Tells the core where the backends are that pip installed. Call it before any search for backends.
// It is not done at import, because it reads the metadata of every installed package.
void add_installed_plugin_folders();

#endif

#include "python/src/call/devices.h"

#include <cstdlib>
#include <string>
#include <vector>

#include "python/src/support/errors.h"

namespace {

struct cached_device {
    rms_location location;
    std::string backend;
    std::string backend_variable;
    std::string plugin_path_variable;
    rms_device *device;
};

const char *variable_or_empty(const char *name) {
    const char *value = secure_getenv(name);
    return value ? value : "";
}

rms_status open_device(const char *backend, rms_location location, rms_device **device) {
    if (location.memory == any_location.memory) return rms_device_open(backend, device);
    const rms_status status = rms_device_open_for(backend, location, device);
    const bool needs_other_memory = status == RMS_ERROR_ARGUMENT;
    if (needs_other_memory && location.memory == RMS_MEMORY_HOST)
        return rms_device_open(backend, device);
    return status;
}

} // namespace

rms_device *device_for(const char *backend, rms_location location) {
    // This is never destroyed, since other threads may still be calling while the process exits.
    static auto &cache = *new std::vector<cached_device>;

    const char *backend_variable = variable_or_empty("RMSNORM_BACKEND");
    const char *plugin_path_variable = variable_or_empty("RMSNORM_PLUGIN_PATH");
    for (const cached_device &each : cache) {
        if (each.location.memory == location.memory && each.location.index == location.index &&
            each.backend == backend && each.backend_variable == backend_variable &&
            each.plugin_path_variable == plugin_path_variable)
            return each.device;
    }

    cached_device added{location, backend, backend_variable, plugin_path_variable, nullptr};
    add_installed_plugin_folders();
    require_ok(open_device(backend, location, &added.device));
    return cache.emplace_back(std::move(added)).device;
}

rms_device *device_for(nb::handle backend, rms_location location) {
    if (backend.is_none()) return device_for("", location);
    PyObject *encoded = nullptr;
    if (!PyUnicode_FSConverter(backend.ptr(), &encoded)) throw nb::python_error();
    return device_for(nb::steal<nb::bytes>(encoded).c_str(), location);
}

void add_installed_plugin_folders() {
    nb::bytes folders(nb::module_::import_("rmsnorm._plugins").attr("FOLDERS"));
    rms_set_plugin_folders(folders.c_str());
    folders.release(); // the core keeps the pointer, and other threads may outlive the module
}

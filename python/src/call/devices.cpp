#include "python/src/call/devices.h"

#include <string>
#include <string_view>
#include <unistd.h>
#include <vector>

#include "python/src/support/errors.h"
#include "python/src/support/package.h"

namespace {

struct cached_device {
    rms_location location;
    std::string backend;
    std::string backend_variable;
    std::string plugin_path_variable;
    rms_device *device;
};

// The variables that decide which device a name stands for. One that is not set is "".
struct backend_variables {
    const char *backend = "";
    const char *plugin_path = "";
};

// Every call reads these, so one pass over the environment finds both, where getenv would take two.
backend_variables read_backend_variables() {
    backend_variables found;
    for (char **entry = environ; entry && *entry; entry++) {
        if (**entry != 'R') continue;
        const std::string_view text = *entry;
        constexpr std::string_view backend = "RMSNORM_BACKEND=", path = "RMSNORM_PLUGIN_PATH=";
        if (text.substr(0, backend.size()) == backend) found.backend = *entry + backend.size();
        if (text.substr(0, path.size()) == path) found.plugin_path = *entry + path.size();
    }
    return found;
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

    const backend_variables variables = read_backend_variables();
    for (const cached_device &each : cache) {
        if (each.location.memory == location.memory && each.location.index == location.index &&
            each.backend == backend && each.backend_variable == variables.backend &&
            each.plugin_path_variable == variables.plugin_path)
            return each.device;
    }

    cached_device added{location, backend, variables.backend, variables.plugin_path, nullptr};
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
    nb::bytes folders(import_from_package("_plugins").attr("FOLDERS"));
    rms_set_plugin_folders(folders.c_str());
    folders.release(); // the core keeps the pointer, and other threads may outlive the module
}

// Opening a device reads folders, which takes longer than most calls, so each answer is kept.
#include <cstdlib>
#include <string>
#include <vector>

#include "native.h"

namespace {

struct opened {
    rms_location location;
    std::string backend, backend_variable, plugin_path;
    rms_device *device;
};

const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value ? value : "";
}

nb::bytes specifier(nb::handle backend) {
    PyObject *encoded = nullptr;
    if (!PyUnicode_FSConverter(backend.ptr(), &encoded)) throw nb::python_error();
    return nb::steal<nb::bytes>(encoded);
}

} // namespace

// Not at import, which reading every package's metadata would slow.
void find_installed_plugins() {
    nb::bytes folders(nb::module_::import_("rmsnorm._plugins").attr("FOLDERS"));
    rms_set_plugin_folders(folders.c_str());
    folders.release(); // other threads may outlive the module
}

rms_device *device_for(nb::handle backend, rms_location location) {
    static auto &cache = *new std::vector<opened>; // other threads may outlive exit handlers
    const nb::bytes encoded = backend.is_none() ? nb::bytes() : specifier(backend);
    const char *name = encoded.is_valid() ? encoded.c_str() : "";
    const char *backend_variable = variable("RMSNORM_BACKEND");
    const char *plugin_path = variable("RMSNORM_PLUGIN_PATH");
    for (const opened &each : cache) {
        if (each.location.memory == location.memory && each.location.index == location.index &&
            each.backend == name && each.backend_variable == backend_variable &&
            each.plugin_path == plugin_path)
            return each.device;
    }
    find_installed_plugins();
    opened added{location, name, backend_variable, plugin_path, nullptr};
    rms_status status = location.memory ? rms_device_open_for(name, location, &added.device)
                                        : rms_device_open(name, &added.device);
    // Only a backend that was named can be refused for its memory. Host arrays are copied to it.
    if (status == RMS_ERROR_ARGUMENT && location.memory == RMS_MEMORY_HOST)
        status = rms_device_open(name, &added.device);
    require(status);
    return cache.emplace_back(std::move(added)).device;
}

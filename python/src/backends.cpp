#include "python/src/backends.h"

#include <string>

#include "python/src/call/devices.h"
#include "python/src/support/callbacks.h"
#include "python/src/support/owners.h"

namespace {

nb::list feature_names(uint64_t features) {
    nb::list names;
    for (uint64_t feature = 1; feature != 0; feature <<= 1) {
        if (features & feature) names.append(rms_feature_name(feature));
    }
    return names;
}

nb::dict describe_device(const rms_device *device) {
    const rms_device_info *info = rms_device_get_info(device);
    nb::dict fields;
    fields["name"] = decode(rms_device_name(device));
    fields["description"] = decode(info->description);
    fields["features"] = feature_names(info->features);
    fields["accurate"] = (info->promises & RMS_PROMISE_ACCURATE) != 0;
    fields["full_range"] = (info->promises & RMS_PROMISE_FULL_RANGE) != 0;
    fields["same_bits"] = (info->promises & RMS_PROMISE_SAME_BITS) != 0;
    fields["flushes_subnormals"] = (info->promises & RMS_FLUSHES_SUBNORMALS) != 0;
    return fields;
}

// A device that does not open is left out.
nb::list describe_devices(const rms_backend_report &backend) {
    nb::list devices;
    if (backend.problem) return devices;
    for (int32_t index = 0; index < backend.device_count; index++) {
        const std::string name = backend.name + (":" + std::to_string(index));
        rms_device *device = nullptr;
        if (rms_device_open(name.c_str(), &device) != RMS_OK) continue;
        const owned_device owner(device);
        devices.append(describe_device(device));
    }
    return devices;
}

nb::dict describe_backend(const rms_backend_report &backend) {
    nb::dict fields;
    fields["name"] = decode(backend.name);
    fields["path"] = decode(backend.path);
    fields["description"] = decode(backend.description);
    fields["priority"] = backend.priority;
    fields["problem"] = decode(backend.problem);
    fields["devices"] = describe_devices(backend);
    return fields;
}

struct backend_listing {
    nb::list backends;
    callback_guard guard;
};

void add_to_listing(const rms_backend_report *backend, void *user) noexcept {
    auto &listing = *static_cast<backend_listing *>(user);
    listing.guard.run([&] { listing.backends.append(describe_backend(*backend)); });
}

nb::list list_backends() {
    add_installed_plugin_folders();
    backend_listing listing;
    listing.guard.finish(rms_backend_list(add_to_listing, &listing));
    return listing.backends;
}

} // namespace

void bind_backends(nb::module_ &module) { module.def("backends", list_backends); }

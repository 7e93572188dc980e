#include "core/loader/plugin.h"

#include "common/status.h"
#include "core/system.h"

/* RMS_ABI_VERSION has the major version in its upper 16 bits, and the minor in its lower 16. */
static uint32_t major_of(uint32_t abi_version) { return abi_version >> 16; }
static uint32_t minor_of(uint32_t abi_version) { return abi_version & 0xffff; }

/* Returns the name of the first required field that the vtable leaves empty, or NULL. */
static const char *missing_slot(const rms_backend *backend) {
    if (!backend->name) return "name";
    if (!backend->memory) return "memory";
    if (!backend->open) return "open";
    if (!backend->forward) return "forward";
    if (backend->backward_without_affine && !backend->backward) return "backward";
    if (backend->memory == RMS_MEMORY_HOST) return NULL;
    if (!backend->allocate) return "allocate";
    if (!backend->free) return "free";
    if (!backend->upload) return "upload";
    if (!backend->download) return "download";
    if (!backend->copy) return "copy";
    if (!backend->synchronize) return "synchronize";
    if (backend->create_stream && !backend->destroy_stream) return "destroy_stream";
    if (backend->hold_stream && !backend->release_hold) return "release_hold";
    return NULL;
}

static bool is_backend_name(const char *name) {
    const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_");
    return length > 0 && length < NAME_CAPACITY && !name[length] && strcmp(name, "auto") != 0;
}

rms_status plugin_load_entry(plugin_entry entry, const char *origin, plugin *loaded) {
    const rms_backend *vtable = entry(RMS_ABI_VERSION);
    if (!vtable)
        return FAIL(RMS_ERROR_UNAVAILABLE, "%s declines this host, which has plugin ABI %u.%u",
                    origin, RMS_ABI_MAJOR, RMS_ABI_MINOR);
    if (major_of(vtable->abi_version) != RMS_ABI_MAJOR)
        return FAIL(RMS_ERROR_UNAVAILABLE,
                    "%s was built for plugin ABI %u.%u, another major version than this host's "
                    "%u.%u; rebuild it",
                    origin, major_of(vtable->abi_version), minor_of(vtable->abi_version),
                    RMS_ABI_MAJOR, RMS_ABI_MINOR);
    if (vtable->size < offsetof(rms_backend, open) || vtable->size % sizeof(void *) != 0)
        return FAIL(RMS_ERROR_UNAVAILABLE,
                    "%s gives its vtable's size as %u; use sizeof(rms_backend)", origin,
                    vtable->size);

    rms_backend backend = {0};
    memcpy(&backend, vtable, vtable->size < sizeof backend ? vtable->size : sizeof backend);
    const char *missing = missing_slot(&backend);
    if (missing)
        return FAIL(RMS_ERROR_UNAVAILABLE, "%s leaves the required slot `%s` empty", origin,
                    missing);
    if (!is_backend_name(backend.name))
        return FAIL(RMS_ERROR_UNAVAILABLE,
                    "%s calls itself \"%.100s\"; a name is 1 to %d lower-case letters, digits, '-' "
                    "and '_', and not \"auto\"",
                    origin, backend.name, NAME_CAPACITY - 1);
    if (backend.memory == RMS_MEMORY_HOST) backend.opaque_handles = false;
    *loaded = (plugin){vtable, backend};
    return RMS_OK;
}

rms_status plugin_load_file(const char *path, plugin *loaded) {
    void *symbol = NULL;
    TRY(system_load_plugin(path, "rms_plugin_entry", &symbol));
    if (!symbol)
        return FAIL(RMS_ERROR_UNAVAILABLE,
                    "%s is not a plugin: it does not export rms_plugin_entry, which needs that "
                    "exact name, C linkage and default visibility",
                    path);
    plugin_entry entry; /* ISO C has no cast from a data pointer to a function pointer */
    memcpy(&entry, &symbol, sizeof entry);
    return plugin_load_entry(entry, path, loaded);
}

/* Loads one plugin and checks its vtable. A plugin that loads has a valid name, a compatible ABI,
 * and every slot that its kind of memory requires. Loading opens no device, and a file that is
 * damaged or is not a plugin gives an error. Plugins are never unloaded. */
#ifndef CORE_LOADER_PLUGIN_H
#define CORE_LOADER_PLUGIN_H

#include <rmsnorm/plugin.h>

/* The size of a backend's name, with its terminating zero. */
#define NAME_CAPACITY 64

typedef const rms_backend *(*plugin_entry)(uint32_t host_abi_version);

typedef struct plugin {
    const rms_backend *identity; /* the plugin's own vtable, whose address tells plugins apart */
    rms_backend backend;         /* our copy of it, in which slots of later versions are NULL */
} plugin;

rms_status plugin_load_file(const char *path, plugin *loaded);

/* For an entry point that is already in memory. Messages call the plugin `origin`. */
rms_status plugin_load_entry(plugin_entry entry, const char *origin, plugin *loaded);

#endif

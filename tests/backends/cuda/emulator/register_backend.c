/* For a program that links the emulator, and so shares its streams with the backend. */
#include <rmsnorm/plugin.h>
#include <rmsnorm/rmsnorm.h>
#include <stdlib.h>

__attribute__((constructor)) static void link_backend(void) {
    if (rms_backend_register(rms_plugin_entry) != RMS_OK) abort();
}

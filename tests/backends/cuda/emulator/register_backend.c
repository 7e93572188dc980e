/* Registers `cuda-emulated` in a program that links the emulator. Such a program makes CUDA calls
 * of its own, and they must reach the same emulator as the backend's. A plugin would have
 * a second. */
#include <rmsnorm/plugin.h>
#include <rmsnorm/rmsnorm.h>
#include <stdlib.h>

__attribute__((constructor)) static void register_backend(void) {
    if (rms_backend_register(rms_plugin_entry) != RMS_OK) abort();
}

/* Fuzzes the safetensors reader. Each input is tried as a whole file, and then as a header, a zero
 * byte and the data. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    write_file("input", "", 0, data, size);
    load_every_tensor("input");
    write_safetensors("input", data, size);
    load_every_tensor("input");
    return 0;
}

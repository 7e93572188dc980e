/* Fuzzes the .npy reader. Each input is tried as all that follows the magic string, and then as the
 * header's line and the data of a version 1.0 file. */
#include <string.h>

#include "harness.h"

#define MAGIC "\x93NUMPY"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    write_file("input", MAGIC, strlen(MAGIC), data, size);
    load_every_tensor("input");

    const uint8_t *newline = memchr(data, '\n', size);
    const size_t line_length = newline ? (size_t)(newline - data) + 1 : size;
    const struct {
        char magic_and_version[8];
        uint16_t header_length;
    } prefix = {MAGIC "\1", (uint16_t)line_length};
    write_file("input", &prefix, sizeof prefix, data, size);
    load_every_tensor("input");
    return 0;
}

/* Fuzzes the GGUF reader, and the reader of GGUF models. An input is a file without its magic. If
 * it holds the magic again, what follows is the second part of a split model. */
#include <string.h>

#include "harness.h"

#define MAGIC "GGUF"
#define FIRST_PART "./m-00001-of-00002.gguf"
#define SECOND_PART "./m-00002-of-00002.gguf"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *second = memmem(data, size, MAGIC, strlen(MAGIC));
    const size_t first_size = second ? (size_t)(second - data) : size;
    write_file(FIRST_PART, MAGIC, strlen(MAGIC), data, first_size);
    write_file(SECOND_PART, "", 0, data + first_size, size - first_size);
    load_every_tensor(FIRST_PART);
    load_every_norm(FIRST_PART);
    return 0;
}

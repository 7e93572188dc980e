/* A fuzzer keeps its files in a scratch folder of its own, which is its working directory. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include <rmsnorm/io.h>
#include <rmsnorm/model.h>
#include <rmsnorm/rmsnorm.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Enters the folder on the first call, and returns its absolute path. */
const char *scratch_folder(void);
rms_device *reference(void);

/* Writes a file of `prefix` and then `data`. */
void put(const char *path, const void *prefix, size_t prefix_size, const void *data, size_t size);
/* Writes a safetensors file from its header, a zero byte and its data, so that the length fits. */
void put_framed(const char *path, const uint8_t *data, size_t size);

void require(bool condition, const char *claim);
/* Whether the call succeeded. A failure must have a message. */
bool succeeded(rms_status status);

#endif

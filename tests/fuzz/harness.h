/* What the fuzzers share. Each one works in a scratch folder of its own, and aborts when the
 * library breaks a promise, so that libFuzzer keeps the input. tests/fuzz/run builds and runs them.
 */
#ifndef TESTS_FUZZ_HARNESS_H
#define TESTS_FUZZ_HARNESS_H

#include <rmsnorm/rmsnorm.h>

/* Each fuzzer defines this, and libFuzzer calls it with one input after another. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts unless the condition holds. `claim` says in words what should have been so. */
void require(bool condition, const char *claim);

/* Whether a call succeeded. If it failed, it must have left a message. */
bool succeeded(rms_status status);

/* Returns the scratch folder's absolute path. The first call creates the folder and enters it. */
const char *scratch_folder(void);

rms_device *reference_device(void);

/* Writes a file in the scratch folder that holds `prefix` and then `data`. */
void write_file(const char *path, const void *prefix, size_t prefix_size, const void *data,
                size_t size);

/* Writes a safetensors file from an input that has a header, a zero byte and the data. This puts
 * the header's right length in front, which a fuzzer would rarely hit by itself. */
void write_safetensors(const char *path, const uint8_t *input, size_t size);

/* Opens a tensor file, which may be invalid, and checks each tensor that loads from it. */
void load_every_tensor(const char *path);

/* The same for a model and its norms. The path is "." or starts with "./". */
void load_every_norm(const char *path);

#endif

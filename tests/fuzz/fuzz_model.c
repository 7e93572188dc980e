/* Fuzzes the reader of model folders. An input has four lines:
 *
 *   1. config.json
 *   2. the index of the shards, or nothing for a model in one file
 *   3. an adapter's config, or nothing
 *   4. the weights, as write_safetensors takes them; they serve as the adapter's too */
#include <stdio.h>
#include <string.h>

#include "harness.h"

typedef struct remaining_input {
    const uint8_t *data;
    size_t size;
} remaining_input;

/* Moves the input's next line into a file, and returns whether that line had anything in it. */
static bool write_next_line(const char *path, remaining_input *input) {
    const uint8_t *newline = memchr(input->data, '\n', input->size);
    const size_t length = newline ? (size_t)(newline - input->data) : input->size;
    write_file(path, "", 0, input->data, length);
    const size_t consumed = newline ? length + 1 : length;
    input->data += consumed;
    input->size -= consumed;
    return length > 0;
}

static void write_folder(remaining_input input) {
    write_next_line("config.json", &input);
    const bool has_index = write_next_line("model.safetensors.index.json", &input);
    const bool has_adapter = write_next_line("adapter_config.json", &input);
    if (has_index) (void)remove("model.safetensors"); /* it would take precedence */
    if (!has_adapter) (void)remove("adapter_config.json");
    write_safetensors("adapter_model.safetensors", input.data, input.size);
    write_safetensors(has_index ? "shard" : "model.safetensors", input.data, input.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    write_folder((remaining_input){.data = data, .size = size});
    load_every_norm(".");
    return 0;
}

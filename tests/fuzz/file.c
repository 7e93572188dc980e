/* The safetensors or the .npy reader. Each input is tried as a whole file, and as a header and data
 * to which the right length is added. */
#include "fuzz.h"

static void load_everything(void) {
    rms_file *file = NULL;
    if (!succeeded(rms_file_open("input", &file))) return;
    for (size_t i = 0; i < rms_file_count(file); i++) {
        const rms_file_entry *entry = rms_file_at(file, i);
        require(rms_file_find(file, entry->name) == entry, "a name finds its entry");
        rms_tensor *tensor = NULL;
        if (!succeeded(rms_file_load(file, entry->name, reference(), RMS_DTYPE_NONE, &tensor)))
            continue;
        require(!entry->problem && rms_tensor_dtype(tensor) == entry->dtype &&
                    strcmp(rms_shape_format(rms_tensor_shape(tensor)).text,
                           rms_shape_format(entry->shape).text) == 0,
                "a tensor is what its entry says");
        rms_tensor_release(tensor);
    }
    rms_tensor *converted = NULL;
    succeeded(rms_file_load(file, rms_file_count(file) % 2 ? NULL : "weight", reference(), RMS_BF16,
                            &converted));
    rms_tensor_release(converted);
    rms_file_release(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    put("input", "\x93NUMPY", NPY ? 6 : 0, data, size);
    load_everything();
    if (NPY) {
        const uint8_t *line_end = memchr(data, '\n', size);
        const size_t length = line_end ? (size_t)(line_end - data) + 1 : size;
        const uint8_t prefix[] = {
            0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, (uint8_t)length, (uint8_t)(length >> 8)};
        put("input", prefix, sizeof prefix, data, size);
    } else {
        put_framed("input", data, size);
    }
    load_everything();
    return 0;
}

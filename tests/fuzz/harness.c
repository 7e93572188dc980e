#include "harness.h"

#include <fcntl.h>
#include <limits.h>
#include <rmsnorm/io.h>
#include <rmsnorm/model.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/shapes.h"

void require(bool condition, const char *claim) {
    if (condition) return;
    (void)fprintf(stderr, "expected that %s (last error: %s)\n", claim, rms_last_error());
    abort();
}

bool succeeded(rms_status status) {
    require(status == RMS_OK || *rms_last_error(), "a failure has a message");
    rms_set_error(RMS_OK, "%s", ""); /* so that the next failure cannot pass with this message */
    return status == RMS_OK;
}

const char *scratch_folder(void) {
    static char folder[PATH_MAX];
    if (!*folder) {
        char name[] = "scratch-XXXXXX";
        require(mkdtemp(name) && chdir(name) == 0 && getcwd(folder, sizeof folder),
                "the scratch folder can be made");
    }
    return folder;
}

rms_device *reference_device(void) {
    static rms_device *device;
    if (!device) require(rms_device_open("reference", &device) == RMS_OK, "reference opens");
    return device;
}

void write_file(const char *path, const void *prefix, size_t prefix_size, const void *data,
                size_t size) {
    scratch_folder();
    /* This truncates afterwards. With O_TRUNC, ext4 would flush the file on close, which is slow.
     */
    const int fd = open(path, O_WRONLY | O_CREAT, 0600);
    require(write(fd, prefix, prefix_size) == (ssize_t)prefix_size &&
                write(fd, data, size) == (ssize_t)size &&
                ftruncate(fd, (off_t)(prefix_size + size)) == 0 && close(fd) == 0,
            "the input can be written");
}

void write_safetensors(const char *path, const uint8_t *input, size_t size) {
    const uint64_t length = strnlen((const char *)input, size);
    const size_t data_start = length < size ? length + 1 : size;
    uint8_t *header = malloc(sizeof length + length);
    require(header, "there is memory");
    memcpy(header, &length, sizeof length);
    memcpy(header + sizeof length, input, length);
    write_file(path, header, sizeof length + length, input + data_start, size - data_start);
    free(header);
}

static void load_entry(const rms_file *file, const rms_file_entry *entry) {
    require(rms_file_find(file, entry->name) == entry, "a name finds its entry");
    rms_tensor *tensor = NULL;
    if (!succeeded(rms_file_load(file, entry->name, reference_device(), RMS_DTYPE_NONE, &tensor)))
        return;
    const rms_shape shape = rms_tensor_shape(tensor);
    require(!entry->problem && rms_tensor_dtype(tensor) == entry->dtype &&
                shape_equal(&shape, &entry->shape),
            "a tensor is what its entry says");
    rms_tensor_release(tensor);
}

void load_every_tensor(const char *path) {
    rms_file *file = NULL;
    if (!succeeded(rms_file_open(path, &file))) return;
    for (size_t i = 0; i < rms_file_count(file); i++) load_entry(file, rms_file_at(file, i));

    /* Also convert a dtype, and ask in turn for the only tensor and for a name that may be absent.
     */
    const char *name = rms_file_count(file) % 2 ? NULL : "weight";
    rms_tensor *converted = NULL;
    succeeded(rms_file_load(file, name, reference_device(), RMS_BF16, &converted));
    rms_tensor_release(converted);
    rms_file_release(file);
}

void load_every_norm(const char *path) {
    rms_model *model = NULL;
    if (!succeeded(rms_model_open(path, &model))) return;
    for (size_t i = 0; rms_model_shard(model, i); i++) {
        const char *shard = rms_model_shard(model, i);
        require(strncmp(shard, "./", 2) == 0 && !strstr(shard, "/../"), "a shard is in the folder");
    }
    for (size_t i = 0; rms_model_layer(model, i); i++) {
        const rms_layer *layer = rms_model_layer(model, i);
        rms_module *norm = NULL;
        if (!succeeded(rms_model_load(model, layer->name, NULL, reference_device(), &norm)))
            continue;
        require(!layer->problem && !layer->unknown && rms_norm_eps(norm) == layer->convention.eps,
                "a norm is what its layer says");
        rms_module_release(norm);
    }

    /* The type is a string that the fuzzer controls, so it serves as a name that is not there. */
    const rms_layer *layer = NULL;
    succeeded(rms_model_find(model, rms_model_type(model), &layer));
    rms_model_release(model);
}

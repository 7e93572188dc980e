#include "cli/input/raw_file.h"

#include <rmsnorm/runtime.h>
#include <string.h>
#include <sys/stat.h>

#include "common/shapes.h"
#include "common/status.h"

static const char advice_on_wrong_size[] =
    "check --raw-shape, or give this file a --raw-dtype FILE=T or a --raw-shape FILE=A,B";

bool has_tensor_extension(const char *path) {
    static const char *const extensions[] = {".npy", ".safetensors", ".gguf", ".npz", ".pt"};
    for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++) {
        if (strstr(path, extensions[i])) return true;
    }
    return false;
}

rms_status raw_file_open(const char *path, const raw_flags *flags, rms_file **file) {
    const rms_shape *shape = raw_shape_for(flags, path);
    const rms_dtype dtype = raw_dtype_for(flags, path);
    const rms_status status = rms_file_open_as(path, dtype, shape, file);

    /* A damaged file is worth advice about raw files, unless its name says that it is none. */
    if (status != RMS_ERROR_FORMAT || has_tensor_extension(path)) return status;
    if (dtype && shape) return FAIL(status, "%s; %s", rms_last_error(), advice_on_wrong_size);
    return FAIL(status, "%s; for raw elements, give --raw-dtype T and --raw-shape A,B",
                rms_last_error());
}

bool raw_file_may_be_bf16(const char *path, const rms_file *file) {
    /* Only the array of a .npy or a raw file has no name. */
    const rms_file_entry *entry = rms_file_find(file, "");
    if (!entry || !entry->problem) return false;

    /* The file library decides which types can hold bf16, so ask it by opening the file that way.
     */
    rms_file *as_bf16 = NULL;
    if (rms_file_open_as(path, RMS_BF16, NULL, &as_bf16) != RMS_OK) return false;
    entry = rms_file_find(as_bf16, "");
    const bool can_be_loaded = entry && !entry->problem;
    rms_file_release(as_bf16);
    return can_be_loaded;
}

/* This counts in floating point, since a shape that was typed may be too large for an integer. */
static double size_in_bytes(rms_dtype dtype, rms_shape shape) {
    double bytes = (double)rms_dtype_size(dtype);
    for (int32_t axis = 0; axis < shape.rank; axis++) bytes *= (double)shape.dims[axis];
    return bytes;
}

static bool is_raw(const char *path, const rms_file_entry *entry) {
    struct stat info;
    return entry && !entry->problem && stat(path, &info) == 0 &&
           (double)info.st_size == size_in_bytes(entry->dtype, entry->shape);
}

rms_status raw_file_require_whole_shape(const char *path, const raw_flags *flags,
                                        const rms_file_entry *entry) {
    const rms_shape *shape = raw_shape_for(flags, path);
    if (!shape || !is_raw(path, entry) || entry->shape.rank == shape->rank) return RMS_OK;
    return FAIL(RMS_ERROR_FORMAT, "%s: it has %.0f bytes, but raw %s of shape %s has %.0f; %s",
                path, size_in_bytes(entry->dtype, entry->shape), rms_dtype_name(entry->dtype),
                SHAPE_TEXT(*shape), size_in_bytes(entry->dtype, *shape), advice_on_wrong_size);
}

rms_status raw_file_require_certain_dtype(const char *path, const raw_flags *flags,
                                          const rms_file_entry *entry) {
    if (!is_raw(path, entry) || raw_dtype_naming(flags, path)) return RMS_OK;
    const rms_shape flat = RMS_SHAPE(entry->shape.dims[entry->shape.rank - 1]);
    const double bytes = size_in_bytes(entry->dtype, entry->shape);

    static const rms_dtype wide_dtypes[] = {RMS_F32, RMS_F64};
    for (size_t i = 0; i < sizeof wide_dtypes / sizeof *wide_dtypes; i++) {
        const rms_dtype other = wide_dtypes[i];
        if (other == entry->dtype || size_in_bytes(other, flat) != bytes) continue;
        return FAIL(RMS_ERROR_FORMAT,
                    "%s: it may be raw %s of shape %s, or raw %s of shape %s; say which with "
                    "--raw-dtype FILE=T",
                    path, rms_dtype_name(entry->dtype), SHAPE_TEXT(entry->shape),
                    rms_dtype_name(other), SHAPE_TEXT(flat));
    }
    return RMS_OK;
}

#include "cli/input/raw_file.h"

#include <inttypes.h>
#include <sys/stat.h>

#define CHECK_RAW_OPTIONS "check --raw-shape, or give this file a --raw-dtype FILE=T"

/* The T of --raw-dtype FILE=T, or RMS_DTYPE_NONE. */
static rms_dtype own_raw_dtype(const char *path, const cli_call_options *options) {
    for (int i = 0; i < options->raw_count; i++) {
        const char *text = options->raw_dtypes[i], *equals = strrchr(text, '=');
        if (equals && equals == text + strlen(path) && strncmp(text, path, strlen(path)) == 0)
            return rms_dtype_named(equals + 1);
    }
    return RMS_DTYPE_NONE;
}

static rms_dtype raw_dtype_of(const char *path, const cli_call_options *options) {
    rms_dtype dtype = own_raw_dtype(path, options);
    for (int i = options->raw_count - 1; !dtype && i >= 0; i--)
        dtype = rms_dtype_named(options->raw_dtypes[i]);
    return dtype;
}

rms_status raw_open(const char *path, const cli_call_options *options, rms_file **file) {
    const rms_shape *shape = options->raw_shape_text ? &options->raw_shape : NULL;
    const rms_dtype dtype = raw_dtype_of(path, options);
    const rms_status status = rms_file_open_as(path, dtype, shape, file);
    if (status != RMS_ERROR_FORMAT || strstr(path, ".npy") || strstr(path, ".safetensors"))
        return status;
    return rms_set_error(status, "%s; %s", rms_last_error(),
                         dtype && shape
                             ? CHECK_RAW_OPTIONS
                             : "for raw elements, give --raw-dtype T and --raw-shape A,B");
}

/* In floating point, since a shape that was typed may be too large for an integer. */
static double bytes_of(rms_dtype dtype, rms_shape shape) {
    double bytes = (double)rms_dtype_size(dtype);
    for (int32_t axis = 0; axis < shape.rank; axis++) bytes *= (double)shape.dims[axis];
    return bytes;
}

/* A raw file holds its elements and nothing else. */
static bool is_raw(const char *path, const rms_file_entry *entry) {
    struct stat info;
    return entry && !entry->problem && stat(path, &info) == 0 &&
           (double)info.st_size == bytes_of(entry->dtype, entry->shape);
}

/* A file of bf16 that is read as f32 seems to be half of the shape, which may be its last
 * dimensions. So where nothing else fixes a tensor's shape, a smaller file is an error. */
rms_status raw_require_whole_shape(const char *path, const cli_call_options *options,
                                   const rms_file_entry *entry) {
    if (!is_raw(path, entry) || entry->shape.rank == options->raw_shape.rank) return RMS_OK;
    return rms_set_error(RMS_ERROR_FORMAT,
                         "%s: it has %.0f bytes, but raw %s of shape %s has %.0f; %s", path,
                         bytes_of(entry->dtype, entry->shape), rms_dtype_name(entry->dtype),
                         rms_shape_format(options->raw_shape).text,
                         bytes_of(entry->dtype, options->raw_shape), CHECK_RAW_OPTIONS);
}

/* Likewise, an f32 weight that is read as bf16 seems to have two rows, and the norm would then run
 * over two dimensions of X. */
rms_status raw_require_clear_weight(const char *path, const cli_call_options *options,
                                    const rms_file_entry *entry) {
    if (!is_raw(path, entry) || own_raw_dtype(path, options) || options->typed[RMS_AXIS])
        return RMS_OK;
    const int64_t width = entry->shape.dims[entry->shape.rank - 1];
    const double size = bytes_of(entry->dtype, entry->shape) / (double)width;
    const rms_dtype other = size == sizeof(float)    ? RMS_F32
                            : size == sizeof(double) ? RMS_F64
                                                     : entry->dtype;
    if (other == entry->dtype) return RMS_OK;
    return rms_set_error(RMS_ERROR_FORMAT,
                         "%s: it may be raw %s of shape %s, or raw %s of shape [%" PRId64
                         "]; say which with --raw-dtype FILE=T",
                         path, rms_dtype_name(entry->dtype), rms_shape_format(entry->shape).text,
                         rms_dtype_name(other), width);
}

/* Tensor files: safetensors and NumPy's .npy. Link rmsnorm::io. The rules in rmsnorm.h apply.
 *
 * A missing file or tensor is RMS_ERROR_NOT_FOUND, a read or write that the system refuses is
 * RMS_ERROR_IO, and a damaged file is RMS_ERROR_FORMAT. docs/files.md gives the limits. */
#ifndef RMSNORM_IO_H
#define RMSNORM_IO_H

#include "dict.h"

RMS_BEGIN_DECLS

typedef struct rms_file rms_file;

typedef struct rms_file_entry {
    const char *name;    /* "" for the one array of a .npy file */
    const char *problem; /* why it cannot be loaded, such as "has dtype I64"; else NULL */
    rms_dtype dtype;     /* this and the shape are set only where there is no problem */
    rms_shape shape;
} rms_file_entry;

/* Reads and checks the header, and no data. The content decides the format. */
RMS_EXPORT rms_status rms_file_open(const char *path, rms_file **file);
/* The same, for a file that may not say what it holds. A .npy of untyped 16-bit elements or
 * integers gets a `dtype` of that size. With a shape too, a file without a header is raw elements:
 * little-endian, row-major, and of that shape or, as a weight is, of its last dimensions. */
RMS_EXPORT rms_status rms_file_open_as(const char *path, rms_dtype dtype, const rms_shape *shape,
                                       rms_file **file);
RMS_EXPORT void rms_file_release(rms_file *file);

/* The entries, sorted by name. NULL where there is no such entry. */
RMS_EXPORT size_t rms_file_count(const rms_file *file);
RMS_EXPORT const rms_file_entry *rms_file_at(const rms_file *file, size_t index);
RMS_EXPORT const rms_file_entry *rms_file_find(const rms_file *file, const char *name);

/* Reads one entry, and no other, into a new packed tensor. A NULL name means the file's only one.
 * RMS_DTYPE_NONE keeps its dtype. An entry with a problem is RMS_ERROR_UNSUPPORTED. */
RMS_EXPORT rms_status rms_file_load(const rms_file *file, const char *name, rms_device *device,
                                    rms_dtype dtype, rms_tensor **tensor);

/* Fills a tensor with an entry's elements from row-major index `first` on, converting their dtype.
 * An entry in Fortran order is read whole or not at all: a part of it is RMS_ERROR_UNSUPPORTED. */
RMS_EXPORT rms_status rms_file_read(const rms_file *file, const rms_file_entry *entry,
                                    int64_t first, rms_tensor *target);

/* Writes tensors, from any device, in the format that the path's extension names. The file appears
 * whole or not at all. .npy holds one tensor and no bf16; else RMS_ERROR_UNSUPPORTED. */
RMS_EXPORT rms_status rms_file_save(const char *path, const rms_dict *tensors);

/* The same, for tensors that are never whole in memory. `outlines` gives only names, dtypes and
 * shapes, so views with zero strides will do. `next` runs at least once, and until all is written.
 * It sets pieces[i] to the next elements of tensor i, in its dtype, or leaves it NULL. They are
 * borrowed until it runs again. Its failure is returned as it is, and no file is changed. */
typedef rms_status (*rms_next_pieces)(void *user, const rms_tensor **pieces);
RMS_EXPORT rms_status rms_file_save_pieces(const char *path, const rms_dict *outlines,
                                           rms_next_pieces next, void *user);

/* Gives the refusal that rms_file_save would give for the path, the names and the dtypes. It reads
 * no element and writes nothing, so ask before you compute. */
RMS_EXPORT rms_status rms_file_check_save(const char *path, const rms_dict *tensors);

RMS_END_DECLS

#endif

/* Reads and writes safetensors and NumPy's .npy, and reads GGUF. Link rmsnorm::io. The rules in
 * rmsnorm.h apply, and docs/reference/files.md describes the formats and their limits.
 *
 * A missing file or tensor is RMS_ERROR_NOT_FOUND, a read or write that the system refuses is
 * RMS_ERROR_IO, and a damaged file is RMS_ERROR_FORMAT. */
#ifndef RMSNORM_IO_H
#define RMSNORM_IO_H

#include "dict.h"

RMS_BEGIN_DECLS

/* --- Opening a file, and listing its tensors --- */

typedef struct rms_file rms_file;

/* Describes one tensor of a file. An entry and its strings last until the file is released. */
typedef struct rms_file_entry {
    const char *name;    /* "" for the one tensor of a .npy or raw file */
    const char *problem; /* why it cannot be loaded, such as "has dtype I64"; otherwise NULL */
    rms_dtype dtype;     /* this and the shape are set only if there is no problem */
    rms_shape shape;
} rms_file_entry;

/* Reads and checks the file's header, but none of its data. The content decides the format. The
 * first part of a split GGUF model lists the tensors of all its parts. */
RMS_EXPORT rms_status rms_file_open(const char *path, rms_file **file);

/* Does the same for a file that may not say what it holds. `shape` may be NULL.
 *
 * If `dtype` has 16 bits, it is given to a .npy array of 16-bit integers or untyped elements. If
 * there is a shape too, a file without a header is read as raw, little-endian, row-major elements.
 * They have that shape or, as a weight does, only its last dimensions. */
RMS_EXPORT rms_status rms_file_open_as(const char *path, rms_dtype dtype, const rms_shape *shape,
                                       rms_file **file);

RMS_EXPORT void rms_file_release(rms_file *file);

/* The entries are sorted by name. The last two functions return NULL if there is no such entry. */
RMS_EXPORT size_t rms_file_count(const rms_file *file);
RMS_EXPORT const rms_file_entry *rms_file_at(const rms_file *file, size_t index);
RMS_EXPORT const rms_file_entry *rms_file_find(const rms_file *file, const char *name);

/* --- Reading --- */

/* Reads one entry, and no other, into a new packed tensor. A NULL name means the file's only entry.
 * RMS_DTYPE_NONE keeps the stored dtype. An entry that has a problem is RMS_ERROR_UNSUPPORTED. */
RMS_EXPORT rms_status rms_file_load(const rms_file *file, const char *name, rms_device *device,
                                    rms_dtype dtype, rms_tensor **tensor);

/* Fills `target` with an entry's elements, from row-major index `first` on, and converts them to
 * its dtype. An entry in Fortran order can only be read whole, into a tensor of its own shape.
 * Anything else is RMS_ERROR_UNSUPPORTED for it. If reading fails part of the way through, some of
 * `target` may have been written. */
RMS_EXPORT rms_status rms_file_read(const rms_file *file, const rms_file_entry *entry,
                                    int64_t first, rms_tensor *target);

/* --- Writing --- */

/* Writes tensors, from any device, in the format that the path's extension names. The file appears
 * whole or not at all. A .npy file holds exactly one tensor, which cannot be bf16. Anything else is
 * RMS_ERROR_UNSUPPORTED for it. */
RMS_EXPORT rms_status rms_file_save(const char *path, const rms_dict *tensors);

/* Produces the next part of the tensors that rms_file_save_pieces writes. It sets pieces[i] to the
 * next elements of tensor i, in that tensor's dtype, or leaves it NULL. The pieces must stay valid
 * until it is called again, or until rms_file_save_pieces returns. */
typedef rms_status (*rms_next_pieces)(void *user, const rms_tensor **pieces);

/* Saves tensors that are never whole in memory. `outlines` gives only their names, dtypes and
 * shapes, so views with zero strides will do. `next` is called at least once, and then until every
 * element is written. If it fails, this returns its status and message, and no file is changed. */
RMS_EXPORT rms_status rms_file_save_pieces(const char *path, const rms_dict *outlines,
                                           rms_next_pieces next, void *user);

/* Fails if rms_file_save would refuse this path, or these names and dtypes. It reads no element and
 * writes nothing, so you can ask before you compute. */
RMS_EXPORT rms_status rms_file_check_save(const char *path, const rms_dict *tensors);

RMS_END_DECLS

#endif

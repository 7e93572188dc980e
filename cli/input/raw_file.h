/* Opens files that may not say what they hold, and catches a --raw-dtype that is wrong for one.
 *
 * A raw file has elements and no header, so its size is the only evidence for its dtype. That is
 * weak evidence, because the file library lets a raw file have just the last dimensions of
 * --raw-shape, as a weight does. The two checks below refuse the files that could be misread as a
 * result. Every other input must match X's shape or a row's, which is check enough. */
#ifndef CLI_INPUT_RAW_FILE_H
#define CLI_INPUT_RAW_FILE_H

#include <rmsnorm/io.h>

#include "cli/options/raw_flags.h"

/* Opens a tensor file of any format, with what the flags say about it. */
rms_status raw_file_open(const char *path, const raw_flags *flags, rms_file **file);

/* Whether `file`, which was opened from `path`, is an array that cannot be loaded as it is, but
 * could be with --raw-dtype bf16. NumPy has no bf16, so people save it as 2-byte voids or integers.
 */
bool raw_file_may_be_bf16(const char *path, const rms_file *file);

/* These two pass any file that is not raw. `entry` is the file's tensor, and may be NULL. */

/* For a tensor whose shape nothing else fixes, such as X, or that has a --raw-shape of its own. If
 * bf16 of shape [2, 64, 512] were read as f32, it would pass for [64, 512], so such a file must
 * have the whole of its shape. */
rms_status raw_file_require_whole_shape(const char *path, const raw_flags *flags,
                                        const rms_file_entry *entry);

/* For a weight. If f32 of shape [512] were read as bf16, it would pass for [2, 512], and the norm
 * would run over two dimensions of X. Such a file must have a --raw-dtype FILE=T of its own. */
rms_status raw_file_require_certain_dtype(const char *path, const raw_flags *flags,
                                          const rms_file_entry *entry);

/* Whether the name says that the file has a format for tensors, even one that we do not read. This
 * only chooses the advice in an error message. */
bool has_tensor_extension(const char *path);

#endif

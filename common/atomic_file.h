/* Writes a file whole or not at all. The file library saves tensors with this, and the command
 * saves pictures.
 *
 * The content goes into a temporary file in the destination's folder, which is flushed to disk and
 * then renamed. So a full disk, an error or a kill leaves an existing file as it was. A file that
 * is replaced keeps its permissions, and a symbolic link is followed. "Writing" in
 * docs/reference/files.md says this for users.
 *
 * Error messages call the file "it", so the caller should put the path in front of them. */
#ifndef COMMON_ATOMIC_FILE_H
#define COMMON_ATOMIC_FILE_H

#include <rmsnorm/types.h>

/* Writes a file's content to `fd`, which is an empty, seekable file. */
typedef rms_status (*content_writer)(int fd, void *user);

/* If `write_content` fails, this returns its status, and no file is changed. */
rms_status atomic_file_write(const char *path, content_writer write_content, void *user);

/* Fails if atomic_file_write would refuse this path. It writes nothing. */
rms_status atomic_file_check(const char *path);

/* For a content_writer: writes all the bytes, and goes on after a short or interrupted write. */
rms_status write_bytes(int fd, const void *data, int64_t bytes);

#endif

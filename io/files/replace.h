/* Writing a file whole or not at all, as "Writing" in docs/files.md describes. The command compiles
 * this in too, for its pictures. Errors leave out the path. */
#ifndef IO_REPLACE_H
#define IO_REPLACE_H

#include <rmsnorm/types.h>

/* `fill` writes the content. If it fails, that is the result, and no file is changed. */
rms_status replace_file(const char *path, rms_status (*fill)(int fd, void *user), void *user);

/* Gives the refusal that replace_file would give for this path, and writes nothing. */
rms_status replace_check(const char *path);

rms_status write_bytes(int fd, const void *data, int64_t bytes);

#endif

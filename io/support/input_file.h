/* A regular file that is open for reading.
 *
 * Each read gives exactly the bytes that were asked for, as they were when the file was opened, or
 * else fails. So no result mixes two versions of a file. Threads may read one file at once. */
#ifndef IO_SUPPORT_INPUT_FILE_H
#define IO_SUPPORT_INPUT_FILE_H

#include <rmsnorm/types.h>
#include <time.h>

typedef struct input_file {
    int fd; /* negative if opening failed */
    /* These two are from the time of opening. */
    int64_t size;
    struct timespec modified;
} input_file;

/* The caller must release the file whether or not this succeeds. */
rms_status input_open(const char *path, input_file *input);

/* Closes the file. With this name, it also serves a variable declared as SCOPED(input_file). */
void release_input_file(const input_file *input);

rms_status input_read(const input_file *input, int64_t offset, int64_t bytes, void *into);

/* Fails if the file ends before the offset `end`. `part` names what should end there, such as "its
 * header". */
rms_status input_require_size(const input_file *input, int64_t end, const char *part);

/* A file's first bytes, which are enough to tell its format. Zeros fill what a short file lacks,
 * and the last byte is always zero, so string functions are safe on it. */
typedef struct file_start {
    char bytes[32];
} file_start;

rms_status input_read_start(const input_file *input, file_start *start);

#endif

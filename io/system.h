/* All that this library asks of the operating system, apart from common/atomic_file.h. system.c is
 * for Linux, and a port replaces that file. A function that fails leaves the cause in errno. */
#ifndef IO_SYSTEM_H
#define IO_SYSTEM_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

typedef struct file_status {
    bool is_folder, is_regular;
    int64_t size;
    struct timespec modified;
} file_status;

bool system_status_of_path(const char *path, file_status *status);
bool system_status_of_file(int fd, file_status *status);

/* Whether the name exists. A link to nothing counts. */
bool system_has_name(const char *path);

/* Finds the first name in a folder, in alphabetical order, that matches a shell pattern. It returns
 * false if there is none, or if the folder cannot be read. */
bool system_find_in_folder(const char *folder, const char *pattern, char name[NAME_MAX + 1]);

/* Returns a descriptor, or -1. It never waits, not even for the writer of a named pipe. */
int system_open_to_read(const char *path);
void system_close(int fd);

/* Returns how many bytes it read, which may be fewer than asked; 0 at the end of the file; or -1.
 */
int64_t system_read_at(int fd, int64_t offset, int64_t bytes, void *into);

bool system_seek(int fd, int64_t offset);

/* Hints that the disk should start on this written part of the file. It does not wait. */
void system_start_flush(int fd, int64_t offset, int64_t bytes);

/* Like strcmp, but it compares runs of digits as numbers. POSIX has no such function. */
int system_compare_versions(const char *left, const char *right);

#endif

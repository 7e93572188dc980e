#define _GNU_SOURCE 1
#include "io/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool convert_status(int result, const struct stat *info, file_status *status) {
    if (result != 0) return false;
    *status = (file_status){.is_folder = S_ISDIR(info->st_mode),
                            .is_regular = S_ISREG(info->st_mode),
                            .size = info->st_size,
                            .modified = info->st_mtim};
    return true;
}

bool system_status_of_path(const char *path, file_status *status) {
    struct stat info;
    return convert_status(stat(path, &info), &info, status);
}

bool system_status_of_file(int fd, file_status *status) {
    struct stat info;
    return convert_status(fstat(fd, &info), &info, status);
}

bool system_has_name(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0;
}

bool system_find_in_folder(const char *folder, const char *pattern, char name[NAME_MAX + 1]) {
    DIR *listing = opendir(folder);
    if (!listing) return false;
    *name = '\0';
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const bool comes_first = !*name || strcmp(entry->d_name, name) < 0;
        if (comes_first && fnmatch(pattern, entry->d_name, 0) == 0)
            (void)snprintf(name, NAME_MAX + 1, "%s", entry->d_name);
    }
    closedir(listing);
    return *name != '\0';
}

int system_open_to_read(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

void system_close(int fd) { (void)close(fd); }

int64_t system_read_at(int fd, int64_t offset, int64_t bytes, void *into) {
    for (;;) {
        const ssize_t received = pread(fd, into, (size_t)bytes, offset);
        if (received >= 0 || errno != EINTR) return received;
    }
}

bool system_seek(int fd, int64_t offset) { return lseek(fd, offset, SEEK_SET) >= 0; }

void system_start_flush(int fd, int64_t offset, int64_t bytes) {
    (void)sync_file_range(fd, offset, bytes, SYNC_FILE_RANGE_WRITE);
}

int system_compare_versions(const char *left, const char *right) { return strverscmp(left, right); }

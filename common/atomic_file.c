/* This is for Linux. It is the one file in common/ that a port replaces. */
#define _GNU_SOURCE 1
#include "common/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/status.h"
#include "common/system_error.h"

/* --- Where the file goes --- */

typedef struct destination {
    char path[PATH_MAX];   /* if the caller named a link, the file that it points to */
    char folder[PATH_MAX]; /* the folder of `path` */
    mode_t mode;           /* the permissions that the new file gets */
    bool exists;
    struct stat existing;
} destination;

static rms_status use_existing_file(const char *path, destination *target) {
    if (!S_ISREG(target->existing.st_mode))
        return FAIL(RMS_ERROR_IO, "it is not a regular file; give a file's name");
    /* A rename would replace a read-only file too, so ask for the permission explicitly. */
    if (!realpath(path, target->path) || eaccess(path, W_OK) != 0)
        return system_error("replace it");
    target->mode = target->existing.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
    return RMS_OK;
}

static rms_status use_new_file(const char *path, destination *target) {
    struct stat link;
    if (lstat(path, &link) == 0)
        return FAIL(RMS_ERROR_IO, "it is a link to nothing; remove the link, or give another name");
    (void)snprintf(target->path, sizeof target->path, "%s", path);
    target->mode = 0666; /* the umask takes some of these away */
    return RMS_OK;
}

static rms_status find_destination(const char *path, destination *target) {
    target->exists = stat(path, &target->existing) == 0;
    if (!target->exists && errno != ENOENT) return system_error("create it");
    TRY(target->exists ? use_existing_file(path, target) : use_new_file(path, target));

    /* The folder of "a/b" is written "a/.", and that of "b" is ".". */
    const char *slash = strrchr(target->path, '/');
    const int folder_length = slash ? (int)(slash - target->path) + 1 : 0;
    (void)snprintf(target->folder, sizeof target->folder, "%.*s.", folder_length, target->path);
    return eaccess(target->folder, W_OK) == 0 ? RMS_OK : system_error("write in its folder");
}

/* --- The temporary file --- */

enum { SHORT_NAME_BYTES = 64 }; /* enough for a few words and two numbers */

typedef struct temporary_file {
    int fd;
    /* The path under /proc through which an unnamed file can be given a name. It is "" if the file
     * has to be created with its name. */
    char proc_path[SHORT_NAME_BYTES];
    char path[PATH_MAX + SHORT_NAME_BYTES]; /* "" while the file has no name */
} temporary_file;

static bool create_at_path(const destination *target, temporary_file *file) {
    if (*file->proc_path)
        return linkat(AT_FDCWD, file->proc_path, AT_FDCWD, file->path, AT_SYMLINK_FOLLOW) == 0;
    file->fd = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, target->mode);
    return file->fd >= 0;
}

/* Takes the first temporary name that is free, for the open unnamed file or else for a new one. */
static rms_status name_temporary_file(const destination *target, temporary_file *file) {
    unsigned attempt = 0;
    do {
        (void)snprintf(file->path, sizeof file->path, "%s/rmsnorm-%d-%u.partial", target->folder,
                       (int)getpid(), attempt++);
        if (create_at_path(target, file)) return RMS_OK;
    } while (errno == EEXIST);
    *file->path = '\0';
    return system_error("write in its folder");
}

/* We prefer a file without a name, since that vanishes if the process dies. It cannot be had on NFS
 * or FAT, and cannot be named later without /proc. */
static rms_status open_temporary_file(const destination *target, temporary_file *file) {
    file->fd = open(target->folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, target->mode);
    if (file->fd >= 0) {
        (void)snprintf(file->proc_path, sizeof file->proc_path, "/proc/thread-self/fd/%d",
                       file->fd);
        if (access(file->proc_path, F_OK) == 0) return RMS_OK;
        (void)close(file->fd);
        *file->proc_path = '\0';
    }
    return name_temporary_file(target, file);
}

/* Failures are ignored, since only root can change an owner, and some file systems have no modes.
 * The group and the owner are set apart, so that one still holds where the other is refused. */
static void copy_permissions(int fd, const destination *target) {
    (void)!fchown(fd, (uid_t)-1, target->existing.st_gid);
    (void)fchmod(fd, target->mode); /* open applied the umask to it */
    (void)!fchown(fd, target->existing.st_uid, (gid_t)-1);
}

/* --- Writing --- */

rms_status write_bytes(int fd, const void *data, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t written = write(fd, (const char *)data + done, (size_t)(bytes - done));
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return system_error("write it");
        done += written;
    }
    return RMS_OK;
}

/* On success, the whole content is on the disk under the temporary name. */
static rms_status fill_temporary_file(const destination *target, temporary_file *file,
                                      content_writer write_content, void *user) {
    if (target->exists) copy_permissions(file->fd, target);
    TRY(write_content(file->fd, user));
    if (fsync(file->fd) != 0) return system_error("write it");
    return *file->path ? RMS_OK : name_temporary_file(target, file);
}

rms_status atomic_file_write(const char *path, content_writer write_content, void *user) {
    destination target = {0};
    temporary_file file = {0};
    TRY(find_destination(path, &target));
    TRY(open_temporary_file(&target, &file));

    rms_status status = fill_temporary_file(&target, &file, write_content, user);
    if (close(file.fd) != 0 && status == RMS_OK) status = system_error("write it");
    if (status == RMS_OK && rename(file.path, target.path) != 0)
        status = system_error("replace it");
    if (status != RMS_OK && *file.path) (void)unlink(file.path);
    return status;
}

rms_status atomic_file_check(const char *path) {
    destination target = {0};
    return find_destination(path, &target);
}

/* A file is written as a draft in its destination's folder, flushed to disk, and renamed. */
#include "replace.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "file.h"

typedef struct destination {
    char path[PATH_MAX], folder[PATH_MAX]; /* with links resolved */
    bool exists;
    struct stat old; /* of the file that exists */
    mode_t mode;
} destination;

static rms_status find_destination(const char *path, destination *place) {
    place->exists = stat(path, &place->old) == 0;
    if (place->exists) {
        if (!S_ISREG(place->old.st_mode))
            return rms_set_error(RMS_ERROR_IO, "it is not a regular file");
        if (!realpath(path, place->path) || eaccess(path, W_OK) != 0)
            return system_error("replace it");
        place->mode = place->old.st_mode & ACCESSPERMS;
    } else {
        if (errno != ENOENT) return system_error("create it");
        if (lstat(path, &place->old) == 0)
            return rms_set_error(RMS_ERROR_IO, "it is a link to nothing");
        (void)snprintf(place->path, sizeof place->path, "%s", path);
        place->mode = DEFFILEMODE;
    }
    const char *slash = strrchr(place->path, '/');
    (void)snprintf(place->folder, sizeof place->folder, "%.*s.",
                   slash ? (int)(slash - place->path) + 1 : 0, place->path);
    return eaccess(place->folder, W_OK) == 0 ? RMS_OK : system_error("write in its folder");
}

rms_status write_bytes(int fd, const void *data, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t written =
            TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, (size_t)(bytes - done)));
        if (written < 0) return system_error("write it");
        done += written;
    }
    return RMS_OK;
}

typedef struct draft {
    int fd;
    char link[48];            /* its /proc path, for linkat; "" if it was created with a name */
    char path[PATH_MAX + 64]; /* "" while it has no name */
} draft;

/* Takes the first temporary name that is free, for the open file or else for a new one. */
static rms_status name_draft(const destination *place, draft *file) {
    int result;
    unsigned attempt = 0;
    do {
        (void)snprintf(file->path, sizeof file->path, "%s/rmsnorm-%d-%u.partial", place->folder,
                       (int)getpid(), attempt++);
        if (*file->link) {
            result = linkat(AT_FDCWD, file->link, AT_FDCWD, file->path, AT_SYMLINK_FOLLOW);
        } else {
            result = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, place->mode);
            file->fd = result;
        }
    } while (result < 0 && errno == EEXIST);
    if (result >= 0) return RMS_OK;
    *file->path = '\0';
    return system_error("write in its folder");
}

/* An unnamed draft vanishes if the process dies. On NFS or FAT, or without /proc, use a name. */
static rms_status open_draft(const destination *place, draft *file) {
    file->fd = open(place->folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, place->mode);
    (void)snprintf(file->link, sizeof file->link, "/proc/thread-self/fd/%d", file->fd);
    if (file->fd >= 0 && access(file->link, F_OK) == 0) return RMS_OK;
    if (file->fd >= 0) (void)close(file->fd);
    *file->link = '\0';
    return name_draft(place, file);
}

/* Failures are ignored: only root can change an owner, and some file systems have no modes. */
static void keep_permissions(int fd, const destination *place) {
    (void)!fchown(fd, (uid_t)-1, place->old.st_gid);
    (void)fchmod(fd, place->mode); /* undoes the umask */
    (void)!fchown(fd, place->old.st_uid, (gid_t)-1);
}

rms_status replace_check(const char *path) { return find_destination(path, &(destination){0}); }

rms_status replace_file(const char *path, rms_status (*fill)(int fd, void *user), void *user) {
    destination place = {0};
    draft file = {0};
    TRY(find_destination(path, &place));
    TRY(open_draft(&place, &file));
    if (place.exists) keep_permissions(file.fd, &place);

    rms_status status = fill(file.fd, user);
    if (status == RMS_OK && fsync(file.fd) != 0) status = system_error("write it");
    if (status == RMS_OK && !*file.path) status = name_draft(&place, &file);
    if (close(file.fd) != 0 && status == RMS_OK) status = system_error("write it");
    if (status == RMS_OK && rename(file.path, place.path) != 0) status = system_error("replace it");
    if (status != RMS_OK && *file.path) (void)unlink(file.path);
    return status;
}

/* A file is written as a draft in its destination's folder, flushed to disk, and renamed. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "file.h"

static rms_status make_header(const char *path, const rms_dict *tensors, file_header *header) {
    const char *dot = strrchr(path, '.');
    if (dot && strcasecmp(dot, ".npy") == 0) return npy_make_header(tensors, header);
    if (dot && strcasecmp(dot, ".safetensors") == 0)
        return safetensors_make_header(tensors, header);
    return rms_set_error(RMS_ERROR_ARGUMENT, "an output's name must end in .safetensors or .npy");
}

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

static rms_status write_bytes(int fd, const void *data, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t written =
            TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, (size_t)(bytes - done)));
        if (written < 0) return system_error("write it");
        done += written;
    }
    return RMS_OK;
}

static rms_status write_piece(int fd, const rms_tensor *piece) {
    const int64_t bytes = tensor_bytes(piece);
    if (is_packed_on_host(piece)) return write_bytes(fd, rms_tensor_data(piece), bytes);
    SCOPED(char) *packed = rms_allocate((size_t)bytes, 1);
    if (!packed) return RMS_ERROR_MEMORY;
    TRY(rms_tensor_read(piece, packed, rms_tensor_dtype(piece), rms_tensor_count(piece), NULL));
    return write_bytes(fd, packed, bytes);
}

static rms_status write_tensor(int fd, int64_t offset, const rms_tensor *tensor) {
    if (lseek(fd, offset, SEEK_SET) < 0) return system_error("write it");
    for (int64_t done = 0; done < rms_tensor_count(tensor);) {
        SCOPED(rms_tensor) *piece = NULL;
        TRY(rms_tensor_view_piece(tensor, done, TRANSFER_ELEMENTS, &piece));
        TRY(write_piece(fd, piece));
        done += rms_tensor_count(piece);
    }
    /* The disk works while the next piece is computed. fsync reports any failure. */
    (void)sync_file_range(fd, offset, tensor_bytes(tensor), SYNC_FILE_RANGE_WRITE);
    return RMS_OK;
}

typedef struct content {
    const rms_dict *outlines;
    rms_next_pieces next;
    void *user;
    bool next_failed;
    file_header header;
    const rms_tensor **pieces; /* one for each tensor */
    int64_t *written;          /* the bytes so far, for each tensor */
} content;

/* Writes the pieces at hand, and gives the bytes that the file still lacks. */
static rms_status write_pieces(int fd, content *all, int64_t *missing) {
    int64_t start = (int64_t)all->header.size;
    *missing = 0;
    for (save_order order = {0}; next_to_save(all->outlines, &order);) {
        const rms_tensor *piece = all->pieces[order.index];
        const int64_t bytes = tensor_bytes(order.tensor);
        int64_t *written = &all->written[order.index];
        if (piece && (rms_tensor_dtype(piece) != rms_tensor_dtype(order.tensor) ||
                      tensor_bytes(piece) > bytes - *written)) {
            return rms_set_error(RMS_ERROR_ARGUMENT,
                                 "a piece of '%.200s' has another dtype, or goes past its end",
                                 order.name);
        }
        if (piece) TRY(write_tensor(fd, start + *written, piece));
        if (piece) *written += tensor_bytes(piece);
        all->pieces[order.index] = NULL;
        *missing += bytes - *written;
        start += bytes;
    }
    return RMS_OK;
}

static rms_status write_content(int fd, content *all) {
    TRY(write_bytes(fd, all->header.bytes, (int64_t)all->header.size));
    for (int64_t missing = INT64_MAX; missing > 0;) {
        const int64_t before = missing;
        const rms_status status = all->next(all->user, all->pieces);
        all->next_failed = status != RMS_OK;
        TRY(status);
        TRY(write_pieces(fd, all, &missing));
        if (missing == before)
            return rms_set_error(RMS_ERROR_ARGUMENT, "the pieces end before the tensors do");
    }
    return fsync(fd) == 0 ? RMS_OK : system_error("write it");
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

static rms_status replace(const destination *place, content *all) {
    draft file = {0};
    TRY(open_draft(place, &file));
    if (place->exists) keep_permissions(file.fd, place);

    rms_status status = write_content(file.fd, all);
    if (status == RMS_OK && !*file.path) status = name_draft(place, &file);
    if (close(file.fd) != 0 && status == RMS_OK) status = system_error("write it");
    if (status == RMS_OK && rename(file.path, place->path) != 0)
        status = system_error("replace it");
    if (status != RMS_OK && *file.path) (void)unlink(file.path);
    return status;
}

/* Without `next`, this only checks. */
static rms_status save(const char *path, const rms_dict *tensors, rms_next_pieces next,
                       void *user) {
    if (!path || !tensors) return rms_set_error(RMS_ERROR_ARGUMENT, "path or tensors is NULL");
    content all = {.outlines = tensors, .next = next, .user = user};
    destination place = {0};
    rms_status status = make_header(path, tensors, &all.header);
    if (status == RMS_OK) status = find_destination(path, &place);
    if (status == RMS_OK && next) {
        all.pieces = rms_allocate(rms_dict_count(tensors) + 1, sizeof(const rms_tensor *));
        all.written = rms_allocate(rms_dict_count(tensors) + 1, sizeof *all.written);
        status = all.pieces && all.written ? replace(&place, &all) : RMS_ERROR_MEMORY;
    }
    rms_free(all.header.bytes);
    rms_free(all.pieces);
    rms_free(all.written);
    return all.next_failed ? status : error_in(path, status);
}

static rms_status all_at_once(void *tensors, const rms_tensor **pieces) {
    for (size_t i = 0; i < rms_dict_count(tensors); i++) pieces[i] = rms_dict_tensor(tensors, i);
    return RMS_OK;
}

rms_status rms_file_save(const char *path, const rms_dict *tensors) {
    return save(path, tensors, all_at_once, (void *)tensors);
}

rms_status rms_file_save_pieces(const char *path, const rms_dict *outlines, rms_next_pieces next,
                                void *user) {
    if (!next) return rms_set_error(RMS_ERROR_ARGUMENT, "next is NULL");
    return save(path, outlines, next, user);
}

rms_status rms_file_check_save(const char *path, const rms_dict *tensors) {
    return save(path, tensors, NULL, NULL);
}

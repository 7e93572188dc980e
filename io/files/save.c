/* A file is written as a draft in the folder of its place, flushed to disk, and renamed. */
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
    char path[PATH_MAX], folder[PATH_MAX]; /* behind any link */
    bool exists;
    mode_t mode;
    uid_t owner;
    gid_t group;
} destination;

static rms_status find_destination(const char *path, destination *place) {
    struct stat info;
    place->exists = stat(path, &info) == 0;
    if (place->exists) {
        if (!S_ISREG(info.st_mode)) return rms_set_error(RMS_ERROR_IO, "it is not a regular file");
        if (!realpath(path, place->path) || eaccess(path, W_OK) != 0)
            return system_error("replace it");
        place->mode = info.st_mode & ACCESSPERMS;
        place->owner = info.st_uid;
        place->group = info.st_gid;
    } else {
        if (errno != ENOENT) return system_error("create it");
        if (lstat(path, &info) == 0) return rms_set_error(RMS_ERROR_IO, "it is a link to nothing");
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
    if (is_in_host_memory(piece) && is_packed(piece)) {
        return write_bytes(fd, rms_tensor_data(piece), bytes);
    }
    void *packed = rms_allocate((size_t)bytes, 1);
    if (!packed) return RMS_ERROR_MEMORY;
    rms_status status =
        rms_tensor_read(piece, packed, rms_tensor_dtype(piece), rms_tensor_count(piece), NULL);
    if (status == RMS_OK) status = write_bytes(fd, packed, bytes);
    rms_free(packed);
    return status;
}

static rms_status write_tensor(int fd, int64_t offset, const rms_tensor *tensor) {
    rms_status status = lseek(fd, offset, SEEK_SET) < 0 ? system_error("write it") : RMS_OK;
    for (int64_t done = 0; status == RMS_OK && done < rms_tensor_count(tensor);) {
        rms_tensor *piece = NULL;
        status = rms_tensor_view_piece(tensor, done, TRANSFER_ELEMENTS, &piece);
        if (status != RMS_OK) break;
        status = write_piece(fd, piece);
        done += rms_tensor_count(piece);
        rms_tensor_release(piece);
    }
    /* The disk works while the next piece is computed. fsync reports any failure. */
    (void)sync_file_range(fd, offset, tensor_bytes(tensor), SYNC_FILE_RANGE_WRITE);
    return status;
}

typedef struct content {
    const rms_dict *outlines;
    rms_next_pieces next;
    void *user;
    bool next_failed;
    file_header header;
    const rms_tensor **pieces; /* this and `written`, in bytes, have an item for each tensor */
    int64_t *written;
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
        const rms_status status = piece ? write_tensor(fd, start + *written, piece) : RMS_OK;
        if (status != RMS_OK) return status;
        if (piece) *written += tensor_bytes(piece);
        all->pieces[order.index] = NULL;
        *missing += bytes - *written;
        start += bytes;
    }
    return RMS_OK;
}

static rms_status write_content(int fd, content *all) {
    rms_status status = write_bytes(fd, all->header.bytes, (int64_t)all->header.size);
    for (int64_t missing = INT64_MAX; status == RMS_OK && missing > 0;) {
        const int64_t before = missing;
        status = all->next(all->user, all->pieces);
        all->next_failed = status != RMS_OK;
        if (status == RMS_OK) status = write_pieces(fd, all, &missing);
        if (status == RMS_OK && missing == before)
            status = rms_set_error(RMS_ERROR_ARGUMENT, "the pieces end before the tensors do");
    }
    return status == RMS_OK && fsync(fd) != 0 ? system_error("write it") : status;
}

typedef struct draft {
    int fd;
    char link[48];            /* through which it gets a name; "" if it has one from the start */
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

/* A file with no name dies with the process. NFS and FAT have none, and naming one takes /proc. */
static rms_status open_draft(const destination *place, draft *file) {
    file->fd = open(place->folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, place->mode);
    (void)snprintf(file->link, sizeof file->link, "/proc/thread-self/fd/%d", file->fd);
    if (file->fd >= 0 && access(file->link, F_OK) == 0) return RMS_OK;
    if (file->fd >= 0) (void)close(file->fd);
    *file->link = '\0';
    return name_draft(place, file);
}

/* As far as we may: only root gives a file away, and some file systems have no owners or modes. */
static void keep_permissions(int fd, const destination *place) {
    (void)!fchown(fd, (uid_t)-1, place->group);
    (void)fchmod(fd, place->mode); /* undoes the umask */
    (void)!fchown(fd, place->owner, (gid_t)-1);
}

static rms_status replace(const destination *place, content *all) {
    draft file = {0};
    rms_status status = open_draft(place, &file);
    if (status != RMS_OK) return status;
    if (place->exists) keep_permissions(file.fd, place);

    status = write_content(file.fd, all);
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

/* Saving tensors, whole or in pieces. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/atomic_file.h"
#include "io/files/file.h"

static rms_status make_header(const char *path, const rms_dict *tensors, file_header *header) {
    const char *dot = strrchr(path, '.');
    if (dot && strcasecmp(dot, ".npy") == 0) return npy_make_header(tensors, header);
    if (dot && strcasecmp(dot, ".safetensors") == 0)
        return safetensors_make_header(tensors, header);
    return rms_set_error(RMS_ERROR_ARGUMENT, "an output's name must end in .safetensors or .npy");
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

static rms_status write_content(int fd, void *user) {
    content *all = user;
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
    return RMS_OK;
}

/* Without `next`, this only checks. */
static rms_status save(const char *path, const rms_dict *tensors, rms_next_pieces next,
                       void *user) {
    if (!path || !tensors) return rms_set_error(RMS_ERROR_ARGUMENT, "path or tensors is NULL");
    content all = {.outlines = tensors, .next = next, .user = user};
    rms_status status = make_header(path, tensors, &all.header);
    if (status == RMS_OK && !next) status = atomic_file_check(path);
    if (status == RMS_OK && next) {
        all.pieces = rms_allocate(rms_dict_count(tensors) + 1, sizeof(const rms_tensor *));
        all.written = rms_allocate(rms_dict_count(tensors) + 1, sizeof *all.written);
        status = all.pieces && all.written ? atomic_file_write(path, write_content, &all)
                                           : RMS_ERROR_MEMORY;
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

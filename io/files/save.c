/* Saves tensors. The path's extension chooses the format, which makes the header and places each
 * tensor. The data then arrives in pieces from a producer, and whole tensors are just the case of
 * one piece each. The file appears whole or not at all: see common/atomic_file.h. */
#include <rmsnorm/io.h>

#include "common/atomic_file.h"
#include "common/scoped.h"
#include "common/status.h"
#include "common/system_error.h"
#include "io/files/formats/registry.h"
#include "io/files/transfer.h"
#include "io/support/text.h"
#include "io/system.h"

typedef struct save_job {
    const rms_dict *outlines; /* tensors of which only the names, dtypes and shapes are used */
    file_layout layout;

    rms_next_pieces producer;
    void *user;
    bool producer_failed;

    /* These two have an element for each outline. */
    const rms_tensor **pieces; /* from the producer, and not yet written */
    int64_t *written_bytes;
} save_job;

static void release_save_job(const save_job *job) {
    rms_free(job->layout.header);
    rms_free(job->layout.data_offsets);
    rms_free(job->pieces);
    rms_free(job->written_bytes);
}

/* A broadcast view can be far larger than any memory. The limit leaves room for a header. */
static rms_status check_total_size(const rms_dict *tensors) {
    int64_t room = INT64_MAX / 2;
    for (size_t i = 0; i < rms_dict_count(tensors); i++) {
        room -= tensor_bytes(rms_dict_tensor(tensors, i));
        if (room < 0)
            return FAIL(
                RMS_ERROR_ARGUMENT,
                "the tensors take more than 2^62 bytes, which no file holds; save fewer of them");
    }
    return RMS_OK;
}

/* Lays out the file, and allocates the job's arrays. */
static rms_status prepare_job(const char *path, save_job *job) {
    const file_format *format = NULL;
    TRY(format_for_saving(path, &format));
    TRY(check_total_size(job->outlines));
    const size_t capacity = rms_dict_count(job->outlines);
    job->layout.data_offsets = rms_allocate(capacity, sizeof(int64_t));
    job->pieces = rms_allocate(capacity, sizeof(const rms_tensor *));
    job->written_bytes = rms_allocate(capacity, sizeof(int64_t));
    if (!job->layout.data_offsets || !job->pieces || !job->written_bytes) return RMS_ERROR_MEMORY;
    return format->lay_out(job->outlines, &job->layout);
}

/* --- Writing the data --- */

static rms_status write_chunk(int fd, const rms_tensor *chunk) {
    const int64_t bytes = tensor_bytes(chunk);
    if (is_packed_on_host(chunk)) return write_bytes(fd, rms_tensor_data(chunk), bytes);

    SCOPED(char) *buffer = rms_allocate((size_t)bytes, 1);
    if (!buffer) return RMS_ERROR_MEMORY;
    TRY(rms_tensor_read(chunk, buffer, rms_tensor_dtype(chunk), rms_tensor_count(chunk), NULL));
    return write_bytes(fd, buffer, bytes);
}

static rms_status write_in_chunks(int fd, int64_t offset, const rms_tensor *tensor) {
    if (!system_seek(fd, offset)) return system_error("write it");
    for (int64_t done = 0; done < rms_tensor_count(tensor);) {
        SCOPED(rms_tensor) *chunk = NULL;
        TRY(rms_tensor_view_piece(tensor, done, CHUNK_ELEMENTS, &chunk));
        TRY(write_chunk(fd, chunk));
        done += rms_tensor_count(chunk);
    }
    /* Let the disk work while the next piece is computed. The final fsync reports any failure. */
    system_start_flush(fd, offset, tensor_bytes(tensor));
    return RMS_OK;
}

static int64_t missing_bytes(const save_job *job, size_t index) {
    return tensor_bytes(rms_dict_tensor(job->outlines, index)) - job->written_bytes[index];
}

/* Appends the producer's piece to the data of the tensor with that index. */
static rms_status write_piece(int fd, save_job *job, size_t index) {
    const rms_tensor *piece = job->pieces[index];
    const char *name = rms_dict_name(job->outlines, index);
    const rms_dtype dtype = rms_tensor_dtype(rms_dict_tensor(job->outlines, index));
    if (rms_tensor_dtype(piece) != dtype)
        return FAIL(RMS_ERROR_ARGUMENT, "a piece of '%.200s' is %s, but its outline is %s", name,
                    rms_dtype_name(rms_tensor_dtype(piece)), rms_dtype_name(dtype));
    if (tensor_bytes(piece) > missing_bytes(job, index))
        return FAIL(RMS_ERROR_ARGUMENT, "a piece of '%.200s' goes past the end of its outline",
                    name);

    const int64_t data_start = job->layout.header_bytes + job->layout.data_offsets[index];
    TRY(write_in_chunks(fd, data_start + job->written_bytes[index], piece));
    job->written_bytes[index] += tensor_bytes(piece);
    job->pieces[index] = NULL;
    return RMS_OK;
}

/* Writes the header, and then asks the producer for pieces until every tensor is complete. A round
 * that adds no byte is an error, since the loop would otherwise never end. */
static rms_status write_content(int fd, void *user) {
    save_job *job = user;
    TRY(write_bytes(fd, job->layout.header, job->layout.header_bytes));
    for (int64_t missing_before = INT64_MAX;;) {
        const rms_status produced = job->producer(job->user, job->pieces);
        job->producer_failed = produced != RMS_OK;
        if (job->producer_failed) return produced;

        int64_t missing = 0;
        for (size_t i = 0; i < rms_dict_count(job->outlines); i++) {
            if (job->pieces[i]) TRY(write_piece(fd, job, i));
            missing += missing_bytes(job, i);
        }
        if (missing == 0) return RMS_OK;
        if (missing == missing_before)
            return FAIL(RMS_ERROR_ARGUMENT, "the pieces end before the tensors do; each call of "
                                            "`next` must give at least one more element");
        missing_before = missing;
    }
}

/* --- The public functions --- */

rms_status rms_file_save_pieces(const char *path, const rms_dict *outlines, rms_next_pieces next,
                                void *user) {
    NOT_NULL(next);
    NOT_NULL(path);
    NOT_NULL(outlines);
    SCOPED(save_job) job = {.outlines = outlines, .producer = next, .user = user};
    TRY(error_in(path, prepare_job(path, &job)));
    const rms_status status = atomic_file_write(path, write_content, &job);
    /* The producer's failure is not about this file, so its message does not get the path. */
    return job.producer_failed ? status : error_in(path, status);
}

static rms_status produce_whole_tensors(void *tensors, const rms_tensor **pieces) {
    for (size_t i = 0; i < rms_dict_count(tensors); i++) pieces[i] = rms_dict_tensor(tensors, i);
    return RMS_OK;
}

rms_status rms_file_save(const char *path, const rms_dict *tensors) {
    NOT_NULL(path);
    NOT_NULL(tensors);
    return rms_file_save_pieces(path, tensors, produce_whole_tensors, (void *)tensors);
}

rms_status rms_file_check_save(const char *path, const rms_dict *tensors) {
    NOT_NULL(path);
    NOT_NULL(tensors);
    SCOPED(save_job) job = {.outlines = tensors};
    TRY(error_in(path, prepare_job(path, &job)));
    return error_in(path, atomic_file_check(path));
}

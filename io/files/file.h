/* An open tensor file: a list of tensors, each with the place of its data.
 *
 * A format's reader fills in the list, and nothing after that depends on the format. Once the file
 * is open, the list is sorted by name and never changes, and the data of each tensor that has no
 * problem lies within the file. */
#ifndef IO_FILES_FILE_H
#define IO_FILES_FILE_H

#include <jansson.h>
#include <rmsnorm/io.h>

#include "io/support/input_file.h"

/* Ends the message about a header that contradicts itself or the file. */
#define FILE_IS_DAMAGED "; the file is damaged, so save or download it again"

/* Another file that holds some of an open file's tensors: a part of a split GGUF model. */
typedef struct file_part {
    char *path;
    input_file input;
} file_part;

typedef struct stored_tensor {
    rms_file_entry entry;  /* first, so that a pointer to it can be cast back; it owns the name */
    const file_part *part; /* that holds the data; NULL if the file itself does */
    int64_t offset, bytes; /* of the data, from the start of that file */
    bool is_big_endian;
    bool is_column_major;
    char problem[80]; /* "" if the tensor can be loaded */
} stored_tensor;

struct rms_file {
    char *path;
    input_file input;
    size_t count;
    stored_tensor *tensors;
    json_t *metadata; /* what the header says besides, by key; NULL if there is nothing */
    file_part *other_parts;
    size_t other_part_count;
    char *incomplete; /* why the list lacks some tensors of a split model; otherwise NULL */
};

/* For SCOPED(rms_file). */
static inline void release_rms_file(rms_file **file) { rms_file_release(*file); }

/* A reader calls this once, before it adds at most `count` tensors. */
rms_status file_reserve(rms_file *file, size_t count);

/* Returns a tensor that has a copy of the name and is otherwise zero. On failure it returns NULL,
 * and has set the error message. */
stored_tensor *file_add_tensor(rms_file *file, const char *name);

/* Marks a tensor that cannot be loaded, although the file's others can. The text continues a
 * sentence that starts with the tensor's name, as "has dtype I64" does. */
RMS_PRINTF(2) void set_problem(stored_tensor *tensor, const char *format, ...);

/* The problem of a tensor with more than RMS_MAX_RANK dimensions. */
void set_rank_problem(stored_tensor *tensor, int64_t rank);

/* Sorts tensors in the order of their data, so that a reader can look for overlaps. An empty tensor
 * comes before another one that has the same offset. */
void sort_by_offset(stored_tensor *tensors, size_t count);

/* Makes the list ready for users, once the reader has added every tensor. It fails if two of them
 * have one name. */
rms_status file_finish(rms_file *file);

#endif

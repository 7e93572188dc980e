/* Inside the file library. Errors raised here leave out the path: the public functions add it. */
#ifndef IO_FILE_H
#define IO_FILE_H

#include <jansson.h>
#include <rmsnorm/io.h>
#include <rmsnorm/runtime.h>
#include <time.h>

#include "common/scoped.h"
#include "common/structs.h"
#include "common/system_error.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are stored as they lie");

enum { TRANSFER_ELEMENTS = 1 << 20 }; /* the most that pass through a buffer at once */

static inline void release_rms_file(rms_file **file) { rms_file_release(*file); }

/* --- source.c --- */

typedef struct source {
    int fd; /* negative while closed */
    int64_t size;
    struct timespec modified; /* as it was when the file was opened */
} source;

/* Opens a regular file. Close it whether or not this succeeds. */
rms_status source_open(const char *path, source *opened);
void source_close(const source *opened);
/* Reads exactly `bytes`, and fails if the file was written to since it was opened. Any thread. */
rms_status source_read(const source *from, int64_t offset, int64_t bytes, void *into);
/* Fails unless `what`, which ends at that offset, lies within the file. */
rms_status source_require(const source *from, int64_t end, const char *what);

/* --- text.c --- */

/* Puts `place` before a failure's message. */
rms_status error_in(const char *place, rms_status status);
/* A string to rms_free, or NULL with the error set. */
RMS_PRINTF(1) char *format_text(const char *format, ...);
bool starts_with(const char *text, const char *start);
bool ends_with(const char *text, const char *end);

/* --- json.c --- */

enum { JSON_MAX_BYTES = 100000000 };

/* Parses the object at those bytes of the file, if it is within the limits. */
rms_status read_json(const source *from, int64_t offset, int64_t bytes, size_t flags,
                     json_t **object);
rms_status json_memory_error(void);

/* --- file.c --- */

typedef struct stored_tensor {
    rms_file_entry entry;  /* first, so that a pointer to it is one to the whole */
    int64_t offset, bytes; /* in the file */
    bool big_endian, column_major;
    char problem[80];
} stored_tensor;

struct rms_file {
    char *path;
    source source;
    size_t count;
    stored_tensor *tensors; /* each owns its name */
    bool is_from_mlx;       /* by its metadata */
};

enum { START_BYTES = 32 };

/* Reads a file's first bytes, and pads them with zeros. */
rms_status read_start(const source *from, char start[START_BYTES]);
/* Fails, naming the format, if these bytes start one that people mistake for ours. */
rms_status refuse_other_format(const char *start);

/* --- entries.c --- */

/* Reserve once, then add. A new tensor is zeroed; NULL means out of memory. */
rms_status reserve_tensors(rms_file *file, size_t capacity);
stored_tensor *add_tensor(rms_file *file, const char *name);
/* Marks a tensor that cannot be loaded. The file's other tensors still can. */
RMS_PRINTF(2) void set_problem(stored_tensor *tensor, const char *format, ...);
void set_rank_problem(stored_tensor *tensor, int64_t rank);

enum { WIDEST_ELEMENT = 8 };

/* Walks tensors from the widest dtype to the narrowest, which aligns each. Start with zeros. */
typedef struct save_order {
    size_t step, index;
    const char *name;
    const rms_tensor *tensor;
} save_order;

bool next_to_save(const rms_dict *tensors, save_order *order);

/* --- npy.c, raw.c and safetensors.c --- */

/* `untyped` is the dtype of an array that does not say; it may be RMS_DTYPE_NONE. */
rms_status npy_read_header(rms_file *file, rms_dtype untyped);
rms_status raw_describe(rms_file *file, rms_dtype dtype, rms_shape shape);
rms_status safetensors_parse_header(const source *from, int64_t header_bytes, json_t **header);
rms_status safetensors_describe(rms_file *file, json_t *header, int64_t header_bytes);

/* What precedes the data in a file of these tensors. `bytes` is the caller's to rms_free. */
typedef struct file_header {
    char *bytes;
    size_t size;
} file_header;

rms_status npy_make_header(const rms_dict *tensors, file_header *header);
rms_status safetensors_make_header(const rms_dict *tensors, file_header *header);

static inline int64_t tensor_bytes(const rms_tensor *tensor) {
    return rms_tensor_count(tensor) * rms_dtype_size(rms_tensor_dtype(tensor));
}

static inline bool is_packed_on_host(const rms_tensor *tensor) {
    const rms_shape shape = rms_tensor_shape(tensor);
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; stride *= shape.dims[axis--]) {
        if (rms_tensor_strides(tensor)[axis] != stride) return false;
    }
    return rms_device_location(rms_tensor_device(tensor)).memory == RMS_MEMORY_HOST &&
           rms_tensor_data(tensor);
}

/* --- near.c --- */

enum { NEAR_COUNT = 5 };

/* The names closest to one that was not found. Set `wanted`, and zero the rest. */
typedef struct near_names {
    const char *wanted;
    int count;
    const char *names[NEAR_COUNT];
    size_t distances[NEAR_COUNT];
    char text[NEAR_COUNT * 128];
} near_names;

void near_consider(near_names *near, const char *name);
/* "'a', 'b'", the closest first. */
const char *near_text(near_names *near);

#endif

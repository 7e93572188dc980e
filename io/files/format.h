/* What a format of tensor files provides.
 *
 * A format only reads and makes headers. Each tensor's data is one packed run of bytes, which
 * load.c and save.c transfer in the same way for all formats. To add a format, write one module in
 * formats/ that defines a file_format, and list it in formats/registry.c. */
#ifndef IO_FILES_FORMAT_H
#define IO_FILES_FORMAT_H

#include "io/files/file.h"

/* What goes into and comes out of one reading of a header, apart from the file itself. */
typedef struct header_request {
    const file_start *start;
    /* The caller's dtype for a tensor that does not state one. It may be RMS_DTYPE_NONE. */
    rms_dtype untyped_dtype;
    /* A format that has no magic number sets this when it fails before it has seen a whole header.
     * The file may then be raw elements that only start like one. */
    bool may_be_raw;
} header_request;

/* How a file that is about to be written is laid out. The caller frees both arrays. */
typedef struct file_layout {
    char *header; /* all that precedes the data, from rms_allocate */
    int64_t header_bytes;
    /* For each tensor, in the order of the dict, the offset of its data from the end of the header.
     * The caller provides this array, filled with zeros. The data must leave no gaps. */
    int64_t *data_offsets;
} file_layout;

typedef struct file_format {
    /* Whether a file that starts with these bytes should be read in this format. */
    bool (*recognizes)(const file_start *start);

    /* Checks the header, and adds each tensor to the file. It reads no tensor's data, and checks a
     * size against that of the file, or against a limit, before it allocates for it. */
    rms_status (*read_header)(rms_file *file, header_request *request);

    /* The extension that selects this format for saving, such as ".npy". In a format that is only
     * read, this and lay_out are NULL. */
    const char *extension;

    /* Lays out a file for tensors of these names, dtypes and shapes, or fails if the format cannot
     * hold them. The data will be little-endian and row-major. */
    rms_status (*lay_out)(const rms_dict *tensors, file_layout *layout);
} file_format;

#endif

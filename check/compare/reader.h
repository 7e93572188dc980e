/* Reads a caller's tensors into host memory, a part at a time, so that judging them takes a bounded
 * amount of memory whatever their size, device and strides are. */
#ifndef CHECK_COMPARE_READER_H
#define CHECK_COMPARE_READER_H

#include <rmsnorm/check.h>

/* About how many elements of a tensor are handled at once. The oracle takes some 100 bytes for each
 * of them. */
enum { PIECE_ELEMENTS = 1 << 18 };

/* Where the values of a caller's tensors come from. If `reader` is NULL, they are in the tensors
 * themselves. Otherwise a tensor only gives a dtype and a shape, and the reader supplies values. */
typedef struct tensor_source {
    rms_reader reader;
    void *user;
} tensor_source;

/* Refuses a row that is wider than RMS_MAX_JUDGED_WIDTH, since a row is held in memory whole. */
rms_status check_row_width(int64_t width);

/* Asks the source's reader for the elements of `outline` from row-major index `first` on, and
 * checks that it gave a tensor of `shape` with the outline's dtype and device. Release `piece`
 * whether or not this succeeds. */
rms_status fetch_piece(tensor_source source, const rms_tensor *outline, int64_t first,
                       rms_shape shape, rms_tensor **piece);

/* Copies `count` elements, from row-major index `first` on, into a packed array of the tensor's
 * dtype. */
rms_status read_elements(tensor_source source, const rms_tensor *tensor, int64_t first,
                         int64_t count, void *values);

#endif

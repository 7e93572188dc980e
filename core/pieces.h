/* Cuts a request into runs of rows, so that packing takes bounded scratch. A piece is one index on
 * the axes before `axis`, up to `step` of them on that axis, and all of the later ones. */
#ifndef CORE_PIECES_H
#define CORE_PIECES_H

#include "request.h"

typedef struct pieces {
    int64_t count;
    int32_t axis;
    int64_t step, along_axis; /* the latter is how many pieces that makes of the axis */
    int64_t rows;             /* of the whole request */
    layout elements[MAX_OPERANDS];
} pieces;

/* After packing_plan. Each piece's stand-ins then take `most_bytes` or less, or are one row. */
void pieces_cut(const request *work, int64_t most_bytes, pieces *cut);

/* Narrows the request to one piece. Only the first and the last can differ in shape. */
void pieces_select(pieces *cut, int64_t index, request *work);

#endif

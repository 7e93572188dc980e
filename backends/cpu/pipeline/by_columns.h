/* Computes a call that is divided BY_COLUMNS, where every thread takes some spans of each row.
 *
 * A span is a power of two of segments, so its sum is a complete subtree of the row's sum in pairs.
 * For each tile, the threads sum their spans, the calling thread adds those up and computes rstd,
 * and then the threads write their columns. */
#ifndef CPU_PIPELINE_BY_COLUMNS_H
#define CPU_PIPELINE_BY_COLUMNS_H

#include "tile.h"

/* One tile on its way through those three steps. */
typedef struct shared_tile {
    share share; /* all threads use this one, and its scratch */
    tile tile;
    row_values_storage storage;
    partial_stack after_tile;
} shared_tile;

void begin_by_columns(const cpu_plan *plan, shared_tile *state);

/* The calling thread runs this to go on to the tile at this row. */
void go_to_shared_tile(shared_tile *state, int64_t first_row);

/* Every share runs this. */
void sum_own_columns(shared_tile *state, int share_index);

/* The calling thread runs this. If the tile has rescued rows, it also writes the tile, and returns
 * false. Otherwise every share must then run write_own_columns. */
bool join_sums_of_spans(shared_tile *state);
void write_own_columns(shared_tile *state, int share_index);

#endif

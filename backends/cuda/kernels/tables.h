/* The layout of the tables in shared memory through which warps and blocks add their subtotals.
 * The planner sizes shared memory from this, and RowReducer finds its tables with it.
 *
 * The tables are made of entries, each of which holds the subtotals of one warp or block:
 *
 *     | mbarriers | row 0, table 0 | row 0, table 1 | row 1, table 0 | ...
 *                   \ an entry for each warp of the row, then one for each block of the cluster
 *
 * A row has two tables and the block has two mbarriers, which successive sums use alternately. */
#ifndef CUDA_KERNELS_TABLES_H
#define CUDA_KERNELS_TABLES_H

#ifdef __CUDACC__
#define HOST_AND_DEVICE __host__ __device__ __forceinline__
#else
#define HOST_AND_DEVICE static inline
#endif

enum {
    TABLE_ENTRY_BYTES = 128, /* 16 subtotals, each a double or two floats */
    MBARRIER_ENTRIES = 1,
    TABLES_PER_ROW = 2
};

HOST_AND_DEVICE int tables_before_row(int row_in_block) { return TABLES_PER_ROW * row_in_block; }

HOST_AND_DEVICE int entries_per_table(int row_warps, int cluster_blocks) {
    return row_warps + cluster_blocks;
}

/* The bytes of the whole layout, which ends where the tables of one more row would start. */
static inline int tables_size(int concurrent_rows, int row_warps, int cluster_blocks) {
    const int entries =
        tables_before_row(concurrent_rows) * entries_per_table(row_warps, cluster_blocks);
    return (MBARRIER_ENTRIES + entries) * TABLE_ENTRY_BYTES;
}

#endif

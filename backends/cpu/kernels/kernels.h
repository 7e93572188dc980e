/* The kernels' entry points. kernels.c is compiled once for each instruction set, and each build
 * exports one table. All tables give the same bits.
 *
 * The other headers in this folder are the parts of kernels.c. They hold static functions, so that
 * the compiler can specialize them, and all but row.h and extreme.h need a vector layer. */
#ifndef CPU_KERNELS_KERNELS_H
#define CPU_KERNELS_KERNELS_H

struct cpu_plan;

/* Each function is called once for every share of the plan, on any thread that is in IEEE mode. */
typedef struct cpu_kernels {
    /* Writes all outputs of one share's rows, and leaves their part of dweight in the scratch. */
    void (*compute_share)(const struct cpu_plan *plan, int share_index);
    /* Adds up those parts for some of the columns, and writes them to dweight. It may start only
     * when every compute_share of the call's last piece is done. */
    void (*finish_dweight)(const struct cpu_plan *plan, int share_index);
} cpu_kernels;

extern const cpu_kernels portable_kernels, avx2_kernels, avx512_kernels, neon_kernels,
    neon_bf16_kernels;

#endif

/* librmsnorm_check: do two backends agree, and does one conform? The rules in rmsnorm.h apply.
 *
 * A disagreement is a report, not a failure: these functions then still return RMS_OK. Exact values
 * come from the `reference` backend, and the bounds from docs/numerics.md. Reports are plain data
 * that you own. Their text may quote a plugin: escape it for a terminal or for JSON. */
#ifndef RMSNORM_CHECK_H
#define RMSNORM_CHECK_H

#include "args.h"

RMS_BEGIN_DECLS

#define RMS_CASE_TEXT 256
#define RMS_HISTOGRAM_BINS 8

/* How far a first array is from a second. A distance in ulp counts the steps of the narrower dtype
 * between two values. Two NaNs are equal, and a NaN is infinitely far from a number. */
typedef struct rms_difference {
    int64_t count;   /* elements compared */
    int64_t unequal; /* those whose bits differ, -0 against +0 included */
    double max_ulp;
    double max_absolute;
    /* The mean distance, positive where the first is farther from zero: truncation shows as -0.5.
     * An element counts for at most 16 ulp, so that a few that cancel do not drown the rest. */
    double bias_ulp;
    /* Bin 0 counts distances of 0, bin k those up to 2^(k-1) ulp, and the last bin all others. */
    int64_t histogram[RMS_HISTOGRAM_BINS];
    int64_t worst_index; /* the first element at max_ulp, in row-major order */
    double worst_values[2];
    char worst_case[RMS_CASE_TEXT]; /* the case that holds it; "" from rms_compare */
    int64_t worst_width;            /* that case's width; 0 from rms_compare */
} rms_difference;

typedef struct rms_tolerance {
    double ulp;
    double absolute;
} rms_tolerance;

/* Compares tensors of one shape, on any devices and of any dtypes. `beyond` gets the number of
 * elements that are farther apart than both tolerances. */
RMS_EXPORT rms_status rms_compare(const rms_tensor *first, const rms_tensor *second,
                                  rms_tolerance tolerance, rms_difference *difference,
                                  int64_t *beyond);

/* Supplies a tensor that is not in memory, or watches the work advance. `outline` is a tensor that
 * you passed, of which only the dtype and shape are used: a view with zero strides will do. Give a
 * tensor on its device, of `shape` and its dtype, with the elements from row-major index `first`
 * on. That reference becomes the library's. A failure ends the call, and is returned. */
typedef rms_status (*rms_reader)(void *user, const rms_tensor *outline, int64_t first,
                                 rms_shape shape, rms_tensor **piece);

/* rms_compare, with both tensors read in pieces through `reader`, unless that is NULL. */
RMS_EXPORT rms_status rms_compare_from(rms_reader reader, void *user, const rms_tensor *first,
                                       const rms_tensor *second, rms_tolerance tolerance,
                                       rms_difference *difference, int64_t *beyond);

#define RMS_MAP_ROWS 32
#define RMS_MAP_COLUMNS 64

/* Where the errors of a tensor lie. Row i is in cell i * min(rows, RMS_MAP_ROWS) / rows, and
 * likewise a column. A cell holds the largest distance among its elements. */
typedef struct rms_error_map {
    int64_t rows, columns;
    float ulp[RMS_MAP_ROWS][RMS_MAP_COLUMNS];
} rms_error_map;

/* Maps what rms_compare_from measures. The columns are the last dimension. */
RMS_EXPORT rms_status rms_compare_map(rms_reader reader, void *user, const rms_tensor *first,
                                      const rms_tensor *second, rms_error_map *map);

/* Whether two shapes differ only by ones and by dimensions flattened into one, as [6, 8] and
 * [1, 2, 3, 8] do. [3, 2, 8] has those rows in another order, and is no match for the second. */
RMS_EXPORT bool rms_same_rows(rms_shape first, rms_shape second);

/* Start from rms_check_defaults. The tensors may be on any device. They are copied in pieces, but
 * for dweight a device that shares their memory reads a large x and dy where they lie. */
typedef struct rms_check_args {
    uint32_t size;
    rms_device *devices[2];
    /* NULL runs built-in cases, and ignores the fields below but for y_dtype, which picks those of
     * one dtype. */
    const rms_tensor *x;
    const rms_tensor *weight;   /* NULL for without affine */
    const rms_tensor *residual; /* optional */
    const rms_tensor *dy;       /* NULL for seeded random values of y's dtype */
    int32_t normalized_rank;    /* this and the next three are as in rms_forward_args */
    double eps;
    double weight_offset;
    rms_dtype early_rounding;
    rms_dtype y_dtype;   /* RMS_DTYPE_NONE for x's */
    rms_dtype sum_dtype; /* RMS_DTYPE_NONE for the wider of its addends */
    /* If not NULL, this stands for the fields from x on, and can hold any input and option. */
    const rms_args *call;
    /* Optional. Is asked for the inputs of x's shape in pieces, and for dweight again. */
    rms_reader reader;
    void *user;
    /* NULL, or RMS_MAX_ROLES of them. With an x, each output's gets the devices' differences. */
    rms_error_map *maps;
} rms_check_args;

static inline rms_check_args rms_check_defaults(rms_device *first, rms_device *second) {
    rms_check_args args;
    memset(&args, 0, sizeof args);
    args.size = sizeof args;
    args.eps = RMS_DEFAULT_EPS;
    args.devices[0] = first;
    args.devices[1] = second;
    return args;
}

enum {
    RMS_CHECK_Y,
    RMS_CHECK_SUM,
    RMS_CHECK_DX,
    RMS_CHECK_DWEIGHT,
    RMS_CHECK_DGATE,
    RMS_CHECK_OUTPUTS
};

typedef struct rms_check_output {
    const char *name;                 /* static: "y", "sum", "dx", "dweight" or "dgate" */
    rms_difference between;           /* its count is 0 if no case has this output */
    rms_difference from_reference[2]; /* each device against the exact values */
    int64_t out_of_bounds[2];         /* elements past that device's error bound: it is wrong */
} rms_check_output;

typedef struct rms_check_report {
    bool passed;             /* both are within bounds, with equal bits if that is promised */
    bool same_bits_promised; /* by both devices; f64 has no specified bits */
    int32_t cases;           /* forward and backward count separately */
    int32_t unsupported;     /* built-in cases that either device lacks, and that were left out */
    int32_t refused; /* those of them that it declares. Refusing all with a feature does not pass */
    rms_check_output outputs[RMS_CHECK_OUTPUTS]; /* in the order of their roles */
} rms_check_report;

/* Runs forward and backward on both devices. RMS_ERROR_UNSUPPORTED if they share no case, and
 * RMS_ERROR_DEVICE if one fails or writes where it must not. The message names the device. */
RMS_EXPORT rms_status rms_check(const rms_check_args *args, rms_check_report *report);
RMS_EXPORT rms_status rms_check_sized(size_t size, const rms_check_args *args,
                                      rms_check_report *report);
#define rms_check(...) rms_check_sized(sizeof(rms_check_report), __VA_ARGS__)

#define RMS_MAX_FINDINGS 12
#define RMS_MAX_EXAMPLES 32

/* One kind of fault, shown by the smallest case that has it. */
typedef struct rms_finding {
    const char *fault; /* static: "wrong value", "unwritten output", ... */
    int32_t cases;     /* how many have it */
    int32_t case_number;
    char case_text[RMS_CASE_TEXT];
    char inputs[RMS_CASE_TEXT];     /* their values, for a tiny case; else "" */
    char detail[640];               /* the element, with its expected and actual values */
    char shared[2 * RMS_CASE_TEXT]; /* what all of those cases have in common */
} rms_finding;

typedef struct rms_conform_report {
    bool conforms; /* there is no finding, and the backend computed both forward and backward */
    int32_t total, passed, failed;
    int32_t unsupported; /* cases that the device does not declare, refuses or has no room for */
    int32_t case_number; /* the latest case to start. They count from 1, smallest first */
    char case_text[RMS_CASE_TEXT];
    uint64_t fingerprint; /* of the output bits of the cases whose bits are specified */
    int32_t finding_count;
    rms_finding findings[RMS_MAX_FINDINGS];
    int32_t failed_example_count;
    const char *failed_examples[RMS_MAX_EXAMPLES]; /* static: what each of these tiny cases shows */
    /* By the number of a feature's bit. Each keeps its value in later versions, and is 0 unless all
     * of its cases ran. */
    uint64_t feature_fingerprints[64];
    int32_t refused; /* those of `unsupported` for which it declares all that they need */
    int32_t devices;
    bool streams_untested; /* it is a device backend that cannot create and hold a stream */
} rms_conform_report;

typedef struct rms_conform_args {
    uint32_t size;
    int32_t case_number; /* the one case to run, or 0 for all */
    rms_device *device;
    bool quick; /* only a sample of the small cases, which gives no fingerprints */
    bool
        every_device; /* also gives the backend's other devices that sample, and uses two at once */
    void (*starting)(const rms_conform_report *report, void *user); /* optional: before each case */
    void *user;
} rms_conform_args;

/* Runs the conformance suite in this process, on threads of its own too. `report` is kept current
 * throughout, so in shared memory it outlives a crash, and it is partial after an error. Opens
 * `cpu` too, if the device promises the same bits. */
RMS_EXPORT rms_status rms_conform_with_sized(size_t size, const rms_conform_args *args,
                                             rms_conform_report *report);
#define rms_conform_with(...) rms_conform_with_sized(sizeof(rms_conform_report), __VA_ARGS__)

/* The same on one device. It fills the report up to `failed_examples`. */
RMS_EXPORT rms_status rms_conform(rms_device *device, int32_t case_number,
                                  void (*starting)(const rms_conform_report *report, void *user),
                                  void *user, rms_conform_report *report);

RMS_END_DECLS

#endif

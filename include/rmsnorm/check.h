/* librmsnorm_check answers three questions. The rules in rmsnorm.h apply, and
 * docs/reference/checking.md has examples.
 *
 *   rms_compare        How far is one tensor from another?
 *   rms_check          Do two backends agree, and if not, which one is wrong?
 *   rms_conform_with   Is this backend right?
 *
 * A disagreement is part of the report and is not a failure, so these functions then still return
 * RMS_OK. Exact values come from the `reference` backend, and the bounds from
 * docs/reference/numerics.md. Reports are plain data that you own. Their text may quote a plugin,
 * so escape it before it goes to a terminal or into JSON. */
#ifndef RMSNORM_CHECK_H
#define RMSNORM_CHECK_H

#include "args.h"

RMS_BEGIN_DECLS

/* A description of a case takes at most this many bytes, with its terminator. */
#define RMS_CASE_TEXT 256

/* rms_check and rms_explain refuse a row of more elements than this, with RMS_ERROR_ARGUMENT. */
#define RMS_MAX_JUDGED_WIDTH (1 << 20)

/* --- Comparing two tensors --- */

#define RMS_HISTOGRAM_BINS 8

/* This says how far a first tensor is from a second. A distance in ulp counts the steps of the
 * narrower dtype between two values. Two NaNs are equal, and a NaN is infinitely far from any
 * number. */
typedef struct rms_difference {
    int64_t count;   /* This many pairs of elements were compared. */
    int64_t unequal; /* This many of them differ in their bits, as -0 and +0 do. */
    double max_ulp;
    double max_absolute;
    /* This is the mean distance, which is positive where the first is farther from zero. Truncation
     * shows as -0.5. An element counts for at most 16 ulp, so that a few that cancel do not drown
     * the rest. */
    double bias_ulp;
    /* Bin 0 counts distances of 0, bin k those up to 2^(k-1) ulp, and the last bin all others. */
    int64_t histogram[RMS_HISTOGRAM_BINS];
    /* The worst pair is the first one to be compared that is max_ulp apart. Its index is in the
     * row-major order of the tensor, even where that has a channel axis. */
    int64_t worst_index;
    double worst_values[2];
    /* rms_check describes the case that holds that pair, and gives its width. rms_compare leaves
     * these empty and 0. */
    char worst_case[RMS_CASE_TEXT];
    int64_t worst_width;
} rms_difference;

/* Two elements are close enough if they are within either of these. Neither may be negative. */
typedef struct rms_tolerance {
    double ulp;
    double absolute;
} rms_tolerance;

/* Compares two tensors of one shape, which may be on any devices and have any dtypes. `beyond` gets
 * the number of elements that are farther apart than both tolerances. */
RMS_EXPORT rms_status rms_compare(const rms_tensor *first, const rms_tensor *second,
                                  rms_tolerance tolerance, rms_difference *difference,
                                  int64_t *beyond);

/* A reader supplies the values of a tensor that is not in memory, or watches the work advance.
 *
 * `outline` is a tensor that you passed. Only its dtype, shape and device are used, so a view with
 * zero strides will do. Store in `piece` a tensor of `shape`, with the outline's dtype and device,
 * that holds the elements from row-major index `first` on. The library releases that reference. If
 * the reader fails, the call ends and returns its status. */
typedef rms_status (*rms_reader)(void *user, const rms_tensor *outline, int64_t first,
                                 rms_shape shape, rms_tensor **piece);

/* Does what rms_compare does, but reads both tensors through `reader`, unless that is NULL. */
RMS_EXPORT rms_status rms_compare_from(rms_reader reader, void *user, const rms_tensor *first,
                                       const rms_tensor *second, rms_tolerance tolerance,
                                       rms_difference *difference, int64_t *beyond);

#define RMS_MAP_ROWS 32
#define RMS_MAP_COLUMNS 64

/* This is a small picture of where the errors of a tensor lie. Row i of the tensor goes into row
 * i * min(rows, RMS_MAP_ROWS) / rows of the map, and columns are scaled in the same way. */
typedef struct rms_error_map {
    int64_t rows, columns;                    /* These are the tensor's. */
    float ulp[RMS_MAP_ROWS][RMS_MAP_COLUMNS]; /* Each is the largest distance among its elements. */
} rms_error_map;

/* Makes a map of the distances that rms_compare_from measures. The tensors' last dimension gives
 * the columns, and all others the rows. */
RMS_EXPORT rms_status rms_compare_map(rms_reader reader, void *user, const rms_tensor *first,
                                      const rms_tensor *second, rms_error_map *map);

/* --- Cross-checking two devices --- */

/* Start from rms_check_defaults. The tensors may be on any device. They are copied in pieces. But
 * to compute dweight and dbias from all rows, a device that shares their memory reads them where
 * they lie. */
typedef struct rms_check_args {
    uint32_t size;
    rms_device *devices[2];
    /* If x is NULL, built-in cases run. Of the fields below, only y_dtype then counts: it picks the
     * cases of one dtype. */
    const rms_tensor *x;
    const rms_tensor *weight;   /* If this is NULL, there is no affine step. */
    const rms_tensor *residual; /* This may be NULL. */
    const rms_tensor *dy;       /* If this is NULL, dy gets seeded random values in y's dtype. */
    /* These four mean what they do in rms_forward_args. */
    int32_t normalized_rank;
    double eps;
    double weight_offset;
    rms_dtype early_rounding;
    rms_dtype y_dtype;   /* RMS_DTYPE_NONE gives y the dtype of x. */
    rms_dtype sum_dtype; /* RMS_DTYPE_NONE gives the sum the wider of x's and the residual's. */
    /* If this is not NULL, it replaces the fields from x to here, and can hold any call, such as
     * one with a bias, a channel axis or a modulated weight. */
    const rms_args *call;
    /* If there is a reader, it supplies every input but the weight and the bias. It is asked for
     * them piece by piece, and again for dweight and dbias. With a channel axis or modulation, the
     * pieces may be small and come in any order. */
    rms_reader reader;
    void *user;
    /* This is NULL, or an array of RMS_MAX_ROLES maps. If there is an x, the map at each output's
     * role gets the differences between the two devices, in the scaled ulp of rms_check_report. Its
     * columns are the elements that are normalized together, so with a channel axis its rows are
     * pixels. */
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

/* These are the indices of a report's outputs, which are in the order of their roles. */
enum {
    RMS_CHECK_Y,
    RMS_CHECK_SUM,
    RMS_CHECK_DX,
    RMS_CHECK_DWEIGHT,
    RMS_CHECK_DGATE,
    RMS_CHECK_DBIAS,
    RMS_CHECK_OUTPUTS
};

/* This sums up one output over all cases. Each array has an entry for each device. */
typedef struct rms_check_output {
    const char *name; /* This is the output's name in options.h, as a static string. */
    /* This compares the two devices. Its count is 0 if no case has the output. */
    rms_difference between;
    rms_difference from_reference[2]; /* These compare each device with the exact values. */
    int64_t out_of_bounds[2]; /* A device is wrong if any element is past its error bound. */
} rms_check_output;

typedef struct rms_check_report {
    /* To pass, both devices must be within their bounds, and have equal bits if both promise that.
     * Neither may refuse every case of a feature that it declares. The check must also not be
     * inconclusive. */
    bool passed;
    bool same_bits_promised; /* Both devices promise that. It does not apply to f64. */
    int32_t cases;           /* This many ran, counting forward and backward separately. */
    int32_t unsupported;     /* This many built-in cases were left out, as a device lacks them. */
    int32_t refused;         /* This many of those need only what both devices declare. */
    rms_check_output outputs[RMS_CHECK_OUTPUTS];
    /* This is room for more outputs, so that those will not move the fields below. */
    rms_check_output reserved[8 - RMS_CHECK_OUTPUTS];
    /* Nothing failed, but on these inputs a wrong result could have passed too. */
    bool inconclusive;
    char doubt[512];   /* This then says why, and which inputs would tell. Otherwise it is empty. */
    bool forward_only; /* A device has no backward, so only forward ran. */
    /* For each output and device, this is the largest error against the exact values, in scaled
     * ulp. That is the ulp of the exact value, or of the mean magnitude of its row if that is more.
     * So an element that cancels to nearly zero does not count as thousands of ulp off. */
    double scaled_ulp[8][2];
} rms_check_report;

/* rms_check(args, report) runs forward and backward on both devices. If one is forward-only, it
 * runs only forward, unless there is a dy. It gives RMS_ERROR_UNSUPPORTED if they have no case in
 * common, and RMS_ERROR_DEVICE if one fails or writes where it must not. The error message then
 * names that device. */
RMS_EXPORT rms_status rms_check_sized(size_t size, const rms_check_args *args,
                                      rms_check_report *report);
#define rms_check(...) rms_check_sized(sizeof(rms_check_report), __VA_ARGS__)

/* --- The conformance suite --- */

#define RMS_MAX_FINDINGS 12
#define RMS_MAX_EXAMPLES 32
#define RMS_MAX_CAUSE_CODES 16

/* A finding is one kind of fault, shown by the smallest case that has it. */
typedef struct rms_finding {
    const char *fault; /* This is a static string, such as "wrong value" or "unwritten output". */
    int32_t cases;     /* This many cases have the fault. */
    /* The next four fields are about the smallest of those cases. If explain names a cause only
     * in the other direction, they are about the smallest in that. */
    int32_t case_number;
    char case_text[RMS_CASE_TEXT];
    char inputs[RMS_CASE_TEXT];     /* This lists their values if the case is tiny, or is empty. */
    char detail[640];               /* This says what was found and, without a cause, what to do. */
    char shared[2 * RMS_CASE_TEXT]; /* This lists what all of the cases have in common. */
} rms_finding;

/* Why a finding's values are wrong, as rms_explain says it. It is empty if no known cause fits. */
typedef struct rms_finding_cause {
    char text[508];
    int32_t code_count;
    const char *codes[RMS_MAX_CAUSE_CODES]; /* These static strings are listed in
                                               docs/reference/explain.md. */
} rms_finding_cause;

typedef struct rms_conform_report {
    /* There is no finding, and the backend computed forward. So it did backward, unless it is
     * forward-only: it then gets no backward case, and the counts below leave those out. */
    bool conforms;
    /* These count cases, once for each device that gets them. A case is unsupported if the device
     * does not declare all that it needs, refuses it, or has no room for it. */
    int32_t total, passed, failed;
    int32_t unsupported;
    /* These name the latest case to start. Cases count from 1, and the smallest come first. */
    int32_t case_number;
    char case_text[RMS_CASE_TEXT];
    uint64_t fingerprint; /* This is a hash of the outputs of all cases whose bits are specified. */
    int32_t finding_count;
    rms_finding findings[RMS_MAX_FINDINGS];
    /* These static strings are the titles of the worked examples that failed. Each says what a tiny
     * case shows, such as "eps is added under the root". */
    int32_t failed_example_count;
    const char *failed_examples[RMS_MAX_EXAMPLES];
    /* Entry i is the fingerprint of the feature 1 << i. It is 0 unless all of that feature's cases
     * ran, and it keeps its value in later versions. */
    uint64_t feature_fingerprints[64];
    int32_t refused;       /* This many unsupported cases need only what the device declares. */
    int32_t devices;       /* This many devices were tested. */
    bool streams_untested; /* The backend has device memory, but cannot create and hold a stream. */
    rms_finding_cause causes[RMS_MAX_FINDINGS]; /* There is one for each of `findings`. */
} rms_conform_report;

/* Start from zeros, and set the size and the device. */
typedef struct rms_conform_args {
    uint32_t size;
    int32_t case_number; /* If this is not 0, only that case runs. */
    rms_device *device;
    /* A quick run takes only a sample of the small cases, and has no fingerprints to compare. */
    bool quick;
    /* This also gives that sample to the backend's other devices, and uses two of them at once. */
    bool every_device;
    /* If this is not NULL, it is called before each case, with the report so far. */
    void (*starting)(const rms_conform_report *report, void *user);
    void *user;
} rms_conform_args;

/* rms_conform_with(args, report) runs the conformance suite in this process, partly on threads of
 * its own. It also opens `cpu` if the device promises the same bits.
 *
 * The report is updated before each case. So if it lies in shared memory, it names the case in
 * which a backend crashed. After an error, it covers the cases that ran until then. */
RMS_EXPORT rms_status rms_conform_with_sized(size_t size, const rms_conform_args *args,
                                             rms_conform_report *report);
#define rms_conform_with(...) rms_conform_with_sized(sizeof(rms_conform_report), __VA_ARGS__)

RMS_END_DECLS

#endif

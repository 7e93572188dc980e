/* The way of one case: a `spec` describes it (suite.c, examples.c), inputs.c draws its values,
 * trial.c runs it on a device, in memory that placement.c lays out and guards, and oracle.c says
 * which results are right. conform.c judges one device. sides.c judges two, on the cases of
 * check.c or on the pieces that given.c cuts from a caller's tensors. */
#ifndef CHECK_INTERNAL_H
#define CHECK_INTERNAL_H

#include <rmsnorm/check.h>
#include <rmsnorm/runtime.h>
#include <rmsnorm/scalar.h>

#include "check/compare/bits.h"
#include "check/compare/column_sum.h"
#include "check/compare/distance.h"
#include "check/compare/element_name.h"
#include "check/compare/error_map.h"
#include "check/compare/hash.h"
#include "check/compare/reader.h"
#include "check/compare/statistics.h"
#include "check/length.h"
#include "common/call.h"
#include "common/private_api.h"
#include "common/shapes.h"
#include "common/structs.h"

/* The scratch is placed and guarded as if it were one more output. */
#define SCRATCH RMS_ROLES
enum { SLOTS = SCRATCH + 1 };

typedef enum arrangement {
    PACKED,
    MISALIGNED,   /* by one element */
    ODD_GAPS,     /* three elements between rows */
    ALIGNED_GAPS, /* each row starts on a multiple of 64 elements */
    REVERSED,     /* the last row comes first */
    SWAPPED,      /* the outer axes lie in the opposite order */
    HEADS,        /* k inside a packed QKV buffer */
    SPREAD,       /* an inner stride of 2, so the core packs it with the device's copy */
    FENCED,       /* the last element ends the allocation */
    FAR,          /* rows 2^31 elements apart */
    ONE_ROW,      /* inputs only: the outer strides are 0 */
    ONE_ELEMENT   /* inputs only: all strides are 0 */
} arrangement;

/* TINY makes some elements of every input subnormal, or nearly so. */
typedef enum fill { RANDOM, SPARSE, EXTREME_X, EXTREME_DY, NON_FINITE, TINY } fill;

enum { MOST_KINDS = 10 }; /* of special rows in one fill */

typedef enum fp_mode { DEFAULT_MODE, UPWARD, DOWNWARD, TOWARD_ZERO, FLUSH_TO_ZERO } fp_mode;

typedef struct spec {
    int64_t outer[3]; /* their product is the row count */
    int64_t width;
    int64_t first_row, all_rows; /* where this is a piece of a larger case; else 0 */
    rms_dtype dtypes[SLOTS];     /* RMS_DTYPE_NONE for an operand that the call lacks */
    rms_role over[SLOTS];        /* the input whose memory an output takes */
    arrangement arranged[SLOTS];
    double options[RMS_OPTIONS]; /* the axis is always the last, and is left 0 */
    fp_mode mode;
    fill fill;
    int first_kind; /* special rows take the fill's kinds in turn, from this one on */
    uint32_t seed;
    int32_t place;              /* in the order that the cases were added */
    bool in_total_only;         /* added after its feature's fingerprint was published */
    bool own_scratch;           /* in place of the core's cached one */
    bool typical;               /* random values, for which the accurate rule promises 6 ulp */
    const char *title;          /* of a worked example */
    const double *given[SLOTS]; /* its values, in place of the fill's */
} spec;

/* Packed host arrays, each in the dtype of its role. */
typedef struct arrays {
    void *of[SLOTS];
} arrays;

typedef enum fault_kind {
    NO_FAULT,
    CALL_FAILED,
    STRAY_WRITE,
    CHANGED_INPUT,
    CHANGED_MODE,
    UNWRITTEN,
    UNEXPECTED_NAN,
    WRONG_VALUE,
    UNREPEATABLE,
    OTHER_BITS,
    BATCH_DEPENDENT,
    WRONG_COPY,
    WAITED,
    OUT_OF_TURN,
    NOT_THREAD_SAFE,
    LEAK,
    REFUSED
} fault_kind;

typedef struct fault {
    fault_kind kind;
    char detail[sizeof((rms_finding){0}.detail)];
    char traits[64]; /* phrases, as in a case's text */
} fault;

/* --- case.c --- */

const char *name_of(rms_role r);

/* Calls with a weight, all in one dtype, packed. */
spec forward_spec(rms_dtype dtype, int64_t rows, int64_t width);
spec backward_spec(rms_dtype dtype, int64_t rows, int64_t width);
/* Adds residual and sum to forward, or dsum to backward. */
spec with_residual(spec s);
/* Adds a gate in x's dtype, and to backward dgate. */
spec with_gate(spec s, rms_gate_order order, rms_activation activation);
spec with_groups(spec s, int64_t groups);
spec without_affine(spec s);
/* The same values and options, packed, out of place and in the default mode. */
spec plain_spec(spec s);

rms_direction direction_of(const spec *s);
/* The features that a device needs for it. */
uint64_t features_of(const spec *s);
/* Those that it shows to work: of the dtypes, only x's. */
uint64_t leading_features(const spec *s);
uint32_t promises_needed(const spec *s);
bool is_one_row(rms_role r);
int64_t row_count(const spec *s);
/* Of the whole case, if `s` is a piece. */
int64_t all_rows(const spec *s);
int64_t rows_of(const spec *s, rms_role r);
int64_t count_of(const spec *s, rms_role r);
bool has_f64(const spec *s);
bool only_f64(const spec *s);

/* Phrases between commas, such as "forward, rows 3, width 17". */
void describe(const spec *s, char text[RMS_CASE_TEXT]);
RMS_PRINTF(3) void add_phrase(char *text, size_t size, const char *format, ...);

/* Does nothing if `f` already holds a fault. */
RMS_PRINTF(3) void set_fault(fault *f, fault_kind kind, const char *format, ...);

typedef struct suite {
    spec *specs; /* NULL while counting */
    int32_t count;
    bool in_total_only; /* the cases that are added from now on */
} suite;

void add_case(suite *all, spec s);

/* --- suite.c, examples.c --- */

/* Every conformance case, smallest first. Free `specs`. */
rms_status build_suite(suite *all);
void add_examples(suite *all);

/* --- inputs.c --- */

rms_status allocate_array(const spec *s, rms_role r, arrays *into);
void free_arrays(arrays *all);
/* Draws each input that `inputs` lacks. The old dweight of an accumulating call is one. */
rms_status draw_inputs(const spec *s, arrays *inputs);

/* --- placement.c --- */

/* An operand on a device, inside a region whose other elements are poison. */
typedef struct placement {
    rms_role role;
    rms_dtype dtype;
    rms_shape shape; /* three outer axes and the width */
    int64_t strides[4], offset, count;
    int64_t first_row; /* for messages */
    void *image;       /* the region's `count` elements, as they should be */
    rms_tensor *region, *tensor;
    void *mapping; /* under a fenced or far region in host memory */
    size_t mapped_bytes;
} placement;

/* A NaN that differs by role, so that one computed from another operand's poison shows. */
uint64_t poison(rms_dtype dtype, rms_role r);
/* NULL values leave the operand poisoned too. Release `p` whether or not this succeeds. */
rms_status place(rms_device *device, const spec *s, rms_role r, const void *values, placement *p);
/* Reads the operand into `values`, unless that is NULL. Any other change is a fault. */
rms_status collect(placement *p, void *values, fault *f);
void release_placement(placement *p);

/* --- trial.c --- */

/* The case's options, with no tensor yet. */
rms_args args_of(const spec *s);

typedef struct trial {
    rms_device *device;
    const spec *spec;
    placement placed[SLOTS];
    rms_args args; /* ready to run */
} trial;

/* Places the operands, and allocates `outputs`. Release `t` and free those in any event. */
rms_status begin_trial(trial *t, rms_device *device, const spec *s, const arrays *inputs,
                       arrays *outputs);
rms_status collect_trial(trial *t, const arrays *outputs, fault *f);
void release_trial(trial *t);
/* All three, around one call. Free `outputs` whether or not this succeeds. */
rms_status run_trial(rms_device *device, const spec *s, const arrays *inputs, arrays *outputs,
                     fault *f);

/* --- oracle.c --- */

/* For each output: exact values, and the range that a result may be rounded from. */
typedef struct expectation {
    double *exact[SLOTS], *low[SLOTS], *high[SLOTS];
    column_sum *dweight_terms; /* of the rows so far */
} expectation;

/* `outputs` gives the stored sum, which is what a call normalizes. `e` is zeroed, or is that of
 * the piece before, whose dweight this carries on. Free it in any event. */
rms_status expect(rms_device *reference, const spec *s, const arrays *inputs, const arrays *outputs,
                  uint32_t promises, expectation *e);
bool within_bounds(const expectation *e, rms_role r, rms_dtype dtype, int64_t index, double actual);
void free_expectation(expectation *e);

/* --- sides.c --- */

typedef struct cross_check {
    rms_device *const *devices;
    rms_device *reference;
    rms_check_report report;
    rms_error_map *maps; /* by role, or NULL */
    bool broke_promise;
    closeness closeness[RMS_ROLES][2]; /* of each side to the reference */
    /* By direction, the features of the built-in cases that ran, and that were refused. */
    uint64_t shown[2], refused[2];
} cross_check;

/* Puts the device and the case before a failure's message. A fault is a failure. */
rms_status blame(const rms_device *device, const spec *s, rms_status status, const fault *f);
/* run_trial, with blame. */
rms_status run_side(rms_device *device, const spec *s, const arrays *inputs, arrays *outputs);
/* Forward's stored sum replaces x, since that is what backward takes. */
void take_sum(arrays *inputs, arrays *outputs);
/* Runs a case or a piece on both devices, adds its outputs to the report, and takes the first
 * device's sum. A piece's dweight is left out. Free both of `expected` in any event. */
rms_status compare_call(cross_check *c, const spec *s, arrays *inputs, expectation expected[2]);
void compare_output(cross_check *c, const spec *s, rms_role r, const arrays sides[2],
                    const expectation expected[2]);

/* --- given.c --- */

rms_status compare_given(cross_check *c, rms_args call, tensor_source from);

#endif

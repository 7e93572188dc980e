/* A cause is one way in which an engine may differ from the stated call. This file says what an
 * entry of the table of causes holds, and has the tools that entries use. The entries are in
 * entries/.
 *
 * A cause only proposes: it offers the search some theories that have it. It need not check that
 * they fit, since the search recomputes the sample with each. */
#ifndef CHECK_EXPLAIN_CAUSES_CAUSE_H
#define CHECK_EXPLAIN_CAUSES_CAUSE_H

#include <stddef.h>

#include "check/explain/evidence/sample.h"
#include "check/explain/text.h"

typedef enum cause_kind {
    CAUSE_FAULT,   /* no call of ours can do this */
    CAUSE_OPTION,  /* an option has another value. options.c fills in most of such an entry */
    CAUSE_DTYPE,   /* an operand has another dtype, or is left out. A call of ours can do that */
    CAUSE_HARMLESS /* a right engine may do this, so it has no code and is not reported */
} cause_kind;

/* The results that a cause is proposed for. */
typedef enum cause_scope {
    FOR_Y_AND_GRADIENTS,
    FOR_Y,
    FOR_GRADIENTS,
    FOR_EVERY_RESULT /* the residual sum too */
} cause_scope;

/* Where a field is in a norm_theory. */
typedef struct theory_field {
    size_t offset, size;
} theory_field;

#define THEORY_FIELD(name)                                                                         \
    { offsetof(norm_theory, name), sizeof(((norm_theory *)0)->name) }

typedef struct cause_entry cause_entry;
typedef struct proposal_request proposal_request;

/* A cause that a theory has. */
typedef struct cause_finding {
    const cause_entry *cause;
    const norm_theory *theory;
    const explain_problem *problem;
} cause_finding;

struct cause_entry {
    /* What a program sees. It never changes, and docs/reference/explain.md lists it. */
    const char *code;
    cause_kind kind;
    int option; /* for CAUSE_OPTION: its number */
    /* A theory has this cause if this field differs from that of the stated theory. */
    theory_field field;

    /* --- How it is proposed --- */
    void (*propose)(const proposal_request *request);
    cause_scope scope;
    /* No theory has both this cause and the entry above it, since they change the same step. */
    bool is_alternative;
    /* It changes only rstd, so it cannot explain elements that disagree with each other. */
    bool changes_only_rstd;
    /* A result of nothing but zeros and NaNs is evidence enough for it. */
    bool explains_zeros;
    /* Few engines have it, so the search spends little on theories with it and other causes. */
    bool is_rare;

    /* --- How it is reported --- */
    /* A clause, in which "{dtype}" stands for the rms_dtype that the field starts with. A cause
     * that needs more has a function instead. */
    const char *wording;
    void (*describe)(text_buffer text, const cause_finding *finding);
    /* The input that would show it best, to follow "try". NULL asks for more random rows. */
    const char *revealing_input;
    /* For a fault that an engine may well intend: how to judge such an engine. */
    const char *remedy;
};

/* Whether two theories differ in a cause's field. */
bool differ_in(const cause_entry *cause, const norm_theory *a, const norm_theory *b);

void describe_finding(text_buffer text, const cause_finding *finding);

/* --- Proposing --- */

enum { MOST_PROPOSALS = 96 }; /* only the number of groups can have more values than this */

typedef struct theory_proposal {
    norm_theory theory;
    int fitted_digits; /* how many decimal digits were taken from the data */
} theory_proposal;

typedef struct proposal_list {
    int count;
    theory_proposal list[MOST_PROPOSALS];
    int64_t visited; /* the elements that were looked at, which count against the search's budget */
} proposal_list;

struct proposal_request {
    const explain_problem *problem;
    const row_sample *sample;
    const cause_entry *cause;
    /* The theory to add the cause to. It has no cause that comes later in the table. */
    const norm_theory *base;
    theory_dtypes dtypes; /* those of `base` */
    proposal_list *proposals;
};

/* Gives the theories that add one cause to `base`. They differ from it and from each other. */
void propose_cause(const explain_problem *problem, const row_sample *sample,
                   const cause_entry *cause, const norm_theory *base, proposal_list *proposals);

/* For a fit. Steps `*point` on to the sample's next group that has an ordinary rstd, and computes
 * that group. Returns false if there is none. */
bool next_group(const proposal_request *request, const norm_theory *theory, int *point,
                norm_group *group);

/* A `propose` function calls these. Each offers `base` with another value in the cause's field, and
 * does nothing if that value is base's own or has been offered before. */
void offer_theory(const proposal_request *request, const norm_theory *changed, int fitted_digits);

/* Offers one value, as in OFFER(request, options.groups, 4). */
#define OFFER(request, field, ...)                                                                 \
    do {                                                                                           \
        norm_theory offered = *(request)->base;                                                    \
        offered.field = __VA_ARGS__;                                                               \
        offer_theory(request, &offered, 0);                                                        \
    } while (0)

/* A value rounded to this many significant digits, as its decimal literal would give it. */
double short_decimal(double value, int digits);

/* For a field that is a double. This offers a fitted value, rounded to each number of digits.
 * People choose short numbers, so the search prefers the shortest that fits. */
void offer_short_decimals(const proposal_request *request, double value);

/* Offers true, for a field that is a bool. It can be the `propose` function of an entry. */
void propose_flag(const proposal_request *request);

/* On fewer groups, a cause that gives each group one number could pass for any other such cause. */
enum { FEWEST_GROUPS = 4 };

/* The smallest eps that models use, other than 0. */
#define SMALLEST_USUAL_EPS 1e-12

/* Revealing inputs that several causes have. The first is for all that scale a whole row. */
#define ROWS_OF_MANY_SIZES "rows whose sizes range from sqrt(eps) to 1"
#define RANDOM_WEIGHT "a random weight"

/* The dtypes that an engine may round to without saying so. */
static const rms_dtype narrow_dtypes[] = {RMS_BF16, RMS_F16};

#endif

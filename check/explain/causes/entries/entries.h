/* The entries of the table of causes, in five lists, and what those lists share. Each file has its
 * list at the end, below the functions that the entries name. cause.h explains an entry's fields.
 *
 * The search adds causes to a theory in the order of these lists, and of their entries. So a cause
 * that is fitted comes after those that its fit depends on, and all causes that change only rstd
 * come last. An entry is a CAUSE_FAULT for y and the gradients, unless it says otherwise. */
#ifndef CHECK_EXPLAIN_CAUSES_ENTRIES_ENTRIES_H
#define CHECK_EXPLAIN_CAUSES_ENTRIES_ENTRIES_H

#include <inttypes.h>

#include "check/explain/causes/cause.h"
#include "check/explain/formula/rounding.h"

typedef struct cause_list {
    const cause_entry *entries;
    int count;
} cause_list;

extern const cause_list operand_causes, structure_causes, gradient_causes, scaling_causes,
    statistic_causes;

/* In place of an option's number, this stands for all the options that have no entry. */
enum { OTHER_OPTIONS = -1 };

static inline void propose_if_sum_has_16_bits(const proposal_request *request) {
    if (has_16_bits(request->dtypes.sum)) propose_flag(request);
}

static inline double root_of_width(const proposal_request *request) {
    return sqrt((double)group_width_of(request->problem, request->base));
}

static inline void describe_tail(text_buffer text, int64_t columns, const char *what_happens) {
    static const char heading[] = "a dropped tail: ";
    if (!text_contains(text, heading)) append_text(text, heading);
    if (columns == 1) {
        append_text(text, "the last column is %s", what_happens);
    } else {
        append_text(text, "the last %" PRId64 " columns are %s", columns, what_happens);
    }
}

/* The ways in which an engine may take a step of its own before the norm. */
#define OFFER_EXTRA_STEP(request, field)                                                           \
    do {                                                                                           \
        OFFER(request, field, EXTRA_STEP_IN_F32);                                                  \
        if (has_16_bits((request)->dtypes.input)) OFFER(request, field, EXTRA_STEP_IN_16_BITS);    \
    } while (0)

#endif

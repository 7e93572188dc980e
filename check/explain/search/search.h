/* Finds the simplest theories that fit a sample. It tries the stated theory, then every theory with
 * one cause, then with two, and so on, until nothing more complicated could win.
 *
 * Its budget is counted in elements and not in time, so its result is the same on every machine. */
#ifndef CHECK_EXPLAIN_SEARCH_SEARCH_H
#define CHECK_EXPLAIN_SEARCH_SEARCH_H

#include "check/explain/evidence/sample.h"

enum {
    MOST_CHANGES = 6,    /* the most causes in one theory */
    SHORTLIST_LENGTH = 5 /* a longer list would help nobody */
};

/* The simplest theory that fits, and then its rivals: those that the sample cannot tell from it. */
typedef struct shortlist {
    int count; /* 0 if nothing fits */
    norm_theory theories[SHORTLIST_LENGTH];
    bool may_be_chance; /* there are too few values to rule out that the first fits by accident */
} shortlist;

/* A theory may have up to `most_changes` causes, which is at most MOST_CHANGES. */
rms_status search_theories(const explain_problem *problem, const row_sample *sample,
                           int most_changes, shortlist *found);

#endif

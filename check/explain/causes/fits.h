/* Proposals for the causes that have too many values to list. Each function estimates a number from
 * the sample, given the rest of the base theory, and offers it. */
#ifndef CHECK_EXPLAIN_CAUSES_FITS_H
#define CHECK_EXPLAIN_CAUSES_FITS_H

#include "check/explain/causes/cause.h"

/* For the cause's option, which is a number that the result is linear in, as it is in the weight's
 * offset. The slope is measured between the values `origin` and `origin` + 1. */
void fit_linear_option(const proposal_request *request, double origin);

/* These four fit the rstd that each sampled group shows. */
void fit_eps(const proposal_request *request);
void fit_divisor(const proposal_request *request);
void fit_common_factor(const proposal_request *request);
void fit_unsummed_tail(const proposal_request *request);

/* For the option `factor`. It offers one only if it is well away from the base theory's, and if
 * several groups agree on it or it is the root of the width. */
void fit_factor(const proposal_request *request);

/* This looks for last columns that disagree with the others, in every sampled group. */
void fit_unwritten_tail(const proposal_request *request);

#endif

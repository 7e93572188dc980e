/* Proposals for two whole families of formulas, each of which stands for many particular mistakes.
 * Both fit several numbers at once, so they offer only simple ones, and only on enough groups. */
#ifndef CHECK_EXPLAIN_CAUSES_GENERAL_FITS_H
#define CHECK_EXPLAIN_CAUSES_GENERAL_FITS_H

#include "check/explain/causes/cause.h"

/* rstd as a product of powers of the group's root, its largest element and its width. That covers
 * a forgotten root, a product with the root, a division by the largest element, and no norm. */
void fit_rstd_exponents(const proposal_request *request);

/* dx as a combination of its terms. That covers a wrong sign, a sum in place of a mean, x in place
 * of x_hat, and a term that is counted twice. */
void fit_dx_coefficients(const proposal_request *request);

#endif

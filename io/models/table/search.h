/* Finds the row of the table that applies to a tensor, given the model's config. Where none does,
 * the result keeps what is needed to say why. */
#ifndef IO_MODELS_TABLE_SEARCH_H
#define IO_MODELS_TABLE_SEARCH_H

#include <jansson.h>

#include "io/models/table/patterns.h"
#include "io/models/table/table.h"

typedef struct table_match {
    const table_row *row;   /* NULL if none applies */
    const json_t *config;   /* where the row's paths start: the model's config, or a submodel's */
    norm_identity identity; /* equal for two names of the same norm; "" without a row */

    /* Whether the norm may have a gate, groups or another formula. ("Plain" here means none of
     * those, and is not the convention of that name.) If no row applies, this is set when such a
     * row matched the name, and only its conditions failed. */
    bool may_not_be_plain;

    /* Without a row, these say why. Both are NULL if the type simply has no such norm. */
    const char *unknown_type;    /* the model's or a submodel's type, which the table lacks */
    const char *unmet_condition; /* from the last row that matched the name */
} table_match;

table_match table_search(const json_t *config, const char *tensor_name);

#endif

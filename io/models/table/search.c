#include "io/models/table/search.h"

#include <string.h>

#include "io/models/model.h"
#include "io/models/table/keys.h"
#include "io/support/json.h"
#include "io/support/text.h"

/* A submodel may have submodels. This limit keeps a config from making the search go on and on. */
enum { MAX_SUBMODEL_DEPTH = 2 };

/* What is looked up within one model or submodel. */
typedef struct query {
    const json_t *config;
    const char *name, *name_end; /* without the submodel's prefix, and without ".weight" */
    int depth;                   /* 0 for the whole model */
} query;

static void search_rows(const query *wanted, table_match *match);

static void try_norm_row(const query *wanted, const table_row *row, table_match *match) {
    norm_identity identity = {0};
    if (!pattern_matches(row->names, wanted->name, wanted->name_end, &identity)) return;

    const bool is_plain = !row->gating && !row->groups && !row->problem;
    match->unmet_condition = first_unmet_condition(wanted->config, row->when);
    if (match->unmet_condition) {
        if (!is_plain) match->may_not_be_plain = true;
        return;
    }
    match->row = row;
    match->config = wanted->config;
    match->identity = identity;
    match->may_not_be_plain = !is_plain;
}

static void try_submodel_row(const query *wanted, const table_row *row, table_match *match) {
    if (wanted->depth == MAX_SUBMODEL_DEPTH) return;
    const json_t *section = value_at(wanted->config, row->section);
    /* The outer model's own rows cover a submodel of the usual type, which is also the default. */
    const char *submodel_type = string_member(section, "model_type", row->usual_type);
    if (strcmp(submodel_type, row->usual_type) == 0) return;

    /* The submodel's prefix may be empty, or end at any dot of the name. */
    for (const char *rest = wanted->name; !match->row && rest < wanted->name_end; rest++) {
        if (rest > wanted->name && rest[-1] != '.') continue;
        norm_identity unused = {0};
        if (!pattern_matches(row->names, wanted->name, rest, &unused)) continue;
        const query inner = {.config = section,
                             .name = rest,
                             .name_end = wanted->name_end,
                             .depth = wanted->depth + 1};
        search_rows(&inner, match);
    }
}

static void search_rows(const query *wanted, table_match *match) {
    const char *type = config_model_type(wanted->config);
    const row_range rows = table_rows(type);
    if (rows.begin == rows.end) match->unknown_type = type;
    for (const table_row *row = rows.begin; row < rows.end; row++) {
        if (row->section) {
            try_submodel_row(wanted, row, match);
        } else {
            try_norm_row(wanted, row, match);
        }
        if (match->row) {
            identity_add_number(&match->identity, table_row_index(row));
            return;
        }
    }
}

table_match table_search(const json_t *config, const char *tensor_name) {
    query wanted = {
        .config = config, .name = tensor_name, .name_end = tensor_name + strlen(tensor_name)};
    if (ends_with(tensor_name, WEIGHT_SUFFIX)) wanted.name_end -= strlen(WEIGHT_SUFFIX);
    table_match match = {0};
    search_rows(&wanted, &match);
    return match;
}

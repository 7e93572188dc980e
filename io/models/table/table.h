/* What the norms of each model_type do. scripts/norm_table measures that, and writes the rows. */
#ifndef IO_TABLE_H
#define IO_TABLE_H

#include "io/models/transformers/folder.h"

/* A path, such as text_config.rms_norm_eps, names a key of the config. Unused fields are NULL. */
typedef struct table_row {
    const char *type;
    /* Its tensors, without a final ".weight". # is a number, {a,b} are two norms, and (a|b) are two
     * spellings of one. */
    const char *names;
    /* Conditions that must all hold: path=kind,kind. A kind is absent, null, true, false, 0,
     * number, object, array or a 'string'. */
    const char *when;

    const char *convention; /* for rms_convention_named */
    /* Paths, of which the first that is set counts, and then the default. ? is the default of the
     * type that the last path's section names. */
    const char *eps, *groups;
    const char *f32_in; /* the dtypes of a model that keeps these weights in f32 */
    rms_gating gating;
    rms_gate_order gate_order;
    rms_activation gate_activation;

    const char *unknown, *problem; /* in place of a convention, as in rms_layer */

    /* Or else `names` is a prefix, and what follows it is a tensor of the model that this section
     * describes. Its usual type needs no such row, since the rows above cover it. */
    const char *section, *usual_type;
} table_row;

/* The same for all spellings of a norm, and for no other norm. */
typedef struct identity {
    char text[2 * MAX_LAYER_NAME];
} identity;

/* What the table has for a tensor. */
typedef struct table_entry {
    const table_row *row; /* NULL if none applies */
    const json_t *config; /* that the row's paths start from */
    const char *unmet;    /* a condition that failed, in a row with this name */
    const char *new_type; /* the model_type, or the part's, if the table lacks it */
    bool is_special;      /* some row with this name has a gate, groups or another formula */
    identity identity;    /* "" without a row */
} table_entry;

/* --- patterns.c --- */

/* Whether the text up to `end` matches. If so, its numbers and its choices in braces are noted. */
bool pattern_matches(const char *pattern, const char *text, const char *end, identity *found);
void note_place(identity *found, size_t place);

/* --- keys.c --- */

/* The value at the path that ends at a space, = or the end of the text. NULL if it is absent. */
const json_t *value_at(const json_t *config, const char *path);
/* The first of these conditions that does not hold, or NULL. */
const char *unmet_condition(const json_t *config, const char *when);
/* Evaluates an eps or groups. `key` gets the path that gave it. */
rms_status read_number(const json_t *config, const char *paths, const char **key, double *number);

/* --- table.c --- */

/* The first of a type's rows, or else some row of another type. The last row's type is "". */
const table_row *rows_of(const char *type);

/* --- search.c --- */

table_entry look_up(const json_t *config, const char *name);

#endif

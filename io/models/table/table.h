/* The table of what the norms of each model_type in transformers compute.
 *
 * scripts/norm_table measures that and writes the rows into table.inc. A row covers the norms of
 * one type that behave alike. This one says that Llama's norms follow the "llama" convention, with
 * the config's rms_norm_eps, or 1e-06 if the config lacks that key:
 *
 *   {"llama", .convention = "llama", .eps = "rms_norm_eps 1e-06",
 *    .names = "(|model.){layers.#.{input_layernorm,post_attention_layernorm},norm}"}
 *
 * patterns.h explains the syntax of `names`, and keys.h that of `when`, `eps` and `groups`. */
#ifndef IO_MODELS_TABLE_TABLE_H
#define IO_MODELS_TABLE_TABLE_H

#include <rmsnorm/norm.h>

/* Each row has exactly one of `convention`, `unknown`, `problem` and `section`. A field that a row
 * does not use is NULL or 0. */
typedef struct table_row {
    const char *type;
    const char *names; /* a pattern for the norms' tensors, without a final ".weight" */
    const char *when;  /* conditions on the config, without which the row does not apply */

    /* For norms that we can compute. */
    const char *convention; /* a name for rms_convention_named */
    const char *eps, *groups;
    const char *f32_in; /* a model that is loaded in one of these dtypes keeps the weight in f32 */
    rms_gating gating;
    rms_gate_order gate_order;
    rms_activation gate_activation;

    /* For norms that we cannot. These become the fields of the same names in rms_layer. */
    const char *unknown, *problem;

    /* For a submodel whose type the config chooses, such as the language model inside LLaVA.
     * `section` is the path of the submodel's config, and `names` matches the prefix of its
     * tensors. The rest of a tensor's name is looked up among the rows of the submodel's own type.
     * That is skipped for `usual_type`, since the other rows of this type cover it. */
    const char *section, *usual_type;
} table_row;

typedef struct row_range {
    const table_row *begin, *end;
} row_range;

/* Returns a type's rows, of which the first that applies counts. An unknown type has none. */
row_range table_rows(const char *type);

/* Returns a number that no other row has. */
size_t table_row_index(const table_row *row);

#endif

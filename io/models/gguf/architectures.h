/* What the graph of each architecture in llama.cpp does with the tensors that are named like norms.
 *
 * The facts are from src/models/ at commit f5e6915c2. A norm is listed only if the graph passes its
 * weight to the common RMSNorm, with the eps of ARCHITECTURE.attention.layer_norm_rms_epsilon. Some
 * architectures give a few of their norms groups or another eps, under the usual names. So an
 * architecture or a name that is not listed is unknown, however familiar it looks. */
#ifndef IO_MODELS_GGUF_ARCHITECTURES_H
#define IO_MODELS_GGUF_ARCHITECTURES_H

#include <rmsnorm/norm.h>

typedef struct gguf_norms {
    /* Both are patterns, as in table/patterns.h. The names lack a final ".weight". */
    const char *architectures, *names;
    bool is_layer_norm;
    bool may_use_layer_norm_eps; /* where the file lacks the key for RMSNorm's eps */
    bool has_groups;             /* its weight is stored with a row for each group */
    rms_gating gating;
    rms_gate_order gate_order;
    rms_activation gate_activation;
} gguf_norms;

/* Returns the row that covers a norm, or NULL. A NULL name matches any row of the architecture. */
const gguf_norms *gguf_find_norms(const char *architecture, const char *name);

#endif

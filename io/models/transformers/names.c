#include "io/models/transformers/names.h"

#include <string.h>

#include "io/models/model.h"
#include "io/models/table/search.h"
#include "io/support/text.h"

/* For a name that ends in ".weight". Examples are input_layernorm, norm1 and ln_f. */
static bool has_module_named_like_norm(const char *name) {
    const char *module = strrchr(name, '.');
    while (module > name && module[-1] != '.') module--;
    return contains_in_any_case(module, "norm") || starts_with(module, "ln");
}

bool is_norm_weight(const json_t *config, const char *name) {
    if (strlen(name) >= MAX_LAYER_NAME_BYTES) return false;
    if (ends_with(name, WEIGHT_SUFFIX))
        return has_module_named_like_norm(name) || table_search(config, name).row;
    /* A few models store a norm's weight as "scale", but so do many layers that are not norms. */
    return ends_with(name, ".scale") && table_search(config, name).row;
}

bool is_named_like_gated_norm(const char *name) {
    return ends_with(name, ".mixer.norm.weight") || ends_with(name, ".mamba.norm.weight") ||
           ends_with(name, ".linear_attn.norm.weight") || ends_with(name, ".o_norm.weight");
}

/* Returns 0 if the name starts with no wrapper. */
static size_t first_wrapper_length(const char *name) {
    static const char *const wrappers[] = {"model.", "language_model.", "text_model.",
                                           "transformer."};
    for (size_t i = 0; i < sizeof wrappers / sizeof *wrappers; i++)
        if (starts_with(name, wrappers[i])) return strlen(wrappers[i]);
    return 0;
}

const char *without_wrappers(const char *name) {
    while (first_wrapper_length(name) > 0) name += first_wrapper_length(name);
    return name;
}

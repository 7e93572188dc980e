/* What a tensor's name tells. */
#include <fnmatch.h>
#include <string.h>

#include "io/models/table/table.h"

/* Outside the table, the name of the weight's module must tell: input_layernorm, norm1, ln_f. */
bool is_norm_weight(const json_t *config, const char *name) {
    if (strlen(name) >= MAX_LAYER_NAME) return false;
    if (!ends_with(name, WEIGHT_SUFFIX))
        return ends_with(name, ".scale") && look_up(config, name).row;
    const char *module = strrchr(name, '.');
    while (module > name && module[-1] != '.') module--;
    return strcasestr(module, "norm") || starts_with(module, "ln") || look_up(config, name).row;
}

bool is_named_as_gated(const char *name) {
    return fnmatch("*.@(@(mixer|mamba|linear_attn).norm|o_norm).weight", name, FNM_EXTMATCH) == 0;
}

/* Checkpoints nest a model under these, in an order that depends on their class and their age. */
const char *without_containers(const char *name) {
    static const char *const containers[] = {"model.", "language_model.", "text_model.",
                                             "transformer.", NULL};
    for (const char *const *container = containers; *container;) {
        if (starts_with(name, *container)) {
            name += strlen(*container);
            container = containers;
        } else {
            container++;
        }
    }
    return name;
}

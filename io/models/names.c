/* What a tensor's name tells. */
#include <string.h>

#include "folder.h"

/* Judges by the name of the weight's module: input_layernorm, q_norm, norm1, ln_f. */
bool is_norm_weight(const char *name) {
    if (strlen(name) >= MAX_LAYER_NAME || !ends_with(name, WEIGHT_SUFFIX)) return false;
    const char *module = strrchr(name, '.');
    while (module > name && module[-1] != '.') module--;
    return strcasestr(module, "norm") || starts_with(module, "ln");
}

bool in_text_part(const char *name) {
    return strstr(name, "language_model.") || strstr(name, "text_model.");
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

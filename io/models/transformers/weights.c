#include "io/models/transformers/weights.h"

#include "common/status.h"
#include "io/models/transformers/shards.h"
#include "io/support/json.h"
#include "io/support/text.h"
#include "io/system.h"

#define SINGLE_FILE_NAME "model.safetensors"
#define INDEX_NAME "model.safetensors.index.json"

/* Each file of such a checkpoint holds a slice of every tensor. We cannot read that, and may not
 * ignore it either, since from_pretrained prefers it to all other files. */
static bool has_distributed_checkpoint(const model_folder *folder) {
    const char *pattern = "shard-[0-9]*-model-[0-9]*-of-[0-9]*.safetensors";
    char name[NAME_MAX + 1];
    return system_find_in_folder(folder->path, pattern, name);
}

static rms_status add_from_named_file(model_folder *folder, const char *name, rms_model *model) {
    if (!stays_inside_folder(name))
        return FAIL(RMS_ERROR_FORMAT,
                    "'%.200s' is outside the folder; put the file or a link in it", name);
    if (ends_with(name, ".safetensors")) return add_norms_from_file(folder, name, model);
    if (ends_with(name, ".safetensors.index.json"))
        return add_norms_from_index(folder, name, model);
    return FAIL(RMS_ERROR_FORMAT,
                "'%.200s' is no safetensors file or index; the name must end in .safetensors or "
                ".safetensors.index.json",
                name);
}

static rms_status explain_missing_weights(const model_folder *folder) {
    const bool has_pickles = folder_has(folder, "pytorch_model.bin") ||
                             folder_has(folder, "pytorch_model.bin.index.json");
    return FAIL(RMS_ERROR_NOT_FOUND, "%s has neither " SINGLE_FILE_NAME " nor " INDEX_NAME "; %s",
                folder->path,
                has_pickles ? "its weights are PyTorch pickles, so load them in transformers and "
                              "save_pretrained"
                            : "download the model's weights into it");
}

rms_status add_stored_norms(model_folder *folder, rms_model *model) {
    if (has_distributed_checkpoint(folder))
        return FAIL(RMS_ERROR_UNSUPPORTED,
                    "%s holds a distributed checkpoint (shard-N-model-N-of-N.safetensors); load it "
                    "in transformers, and save_pretrained to a new folder",
                    folder->path);
    const char *named = string_member(folder->config, "transformers_weights", NULL);
    if (named)
        return error_in("transformers_weights in the config",
                        add_from_named_file(folder, named, model));
    if (folder_has(folder, SINGLE_FILE_NAME))
        return add_norms_from_file(folder, SINGLE_FILE_NAME, model);
    if (folder_has(folder, INDEX_NAME)) return add_norms_from_index(folder, INDEX_NAME, model);
    return explain_missing_weights(folder);
}

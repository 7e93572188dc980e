/* What is known about a model folder while it is being read, and access to the files in it. */
#ifndef IO_MODELS_TRANSFORMERS_FOLDER_H
#define IO_MODELS_TRANSFORMERS_FOLDER_H

#include <jansson.h>
#include <rmsnorm/types.h>

typedef struct model_folder {
    const char *path;
    json_t *config;
    /* The config gives these two their first values, and the files of weights may add to them. */
    rms_dtype dtype; /* that from_pretrained casts the model to; RMS_DTYPE_NONE if not known */
    bool is_from_mlx;
} model_folder;

/* For SCOPED(model_folder). */
static inline void release_model_folder(model_folder *folder) { json_decref(folder->config); }

/* A link to nothing counts too, so that reading it then gives an error that names it. */
bool folder_has(const model_folder *folder, const char *name);

/* Whether a file's name, as a config or an index gives it, stays within the folder. Only the name
 * is judged. Links may lead anywhere, since the Hugging Face cache is made of them. */
bool stays_inside_folder(const char *name);

/* Reads a file that holds a JSON object. `flags` are those of json_loadb. Every number is read as a
 * double, since Python's integers may have any size. An error message starts with the file's path.
 */
rms_status folder_read_json(const model_folder *folder, const char *name, size_t flags,
                            json_t **object);

#endif

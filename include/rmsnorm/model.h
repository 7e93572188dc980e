/* Finds the norms in a model's folder or GGUF file, and loads each as that model computes it. Link
 * rmsnorm::io. The rules in rmsnorm.h and the errors in io.h apply, and docs/reference/models.md
 * has the details. */
#ifndef RMSNORM_MODEL_H
#define RMSNORM_MODEL_H

#include "norm.h"

RMS_BEGIN_DECLS

typedef struct rms_model rms_model;

/* Describes one norm of a model. A layer and its strings last until the model is released. */
typedef struct rms_layer {
    const char *name; /* that of the weight, such as "model.norm.weight" */
    const char *path; /* of the file that holds the weight */
    /* Why the layer cannot be loaded, or NULL. If it is set, the fields below are not. */
    const char *problem;
    /* Why its convention is not known, or NULL. If it is set, `convention` is not. */
    const char *unknown;
    /* The dtype that from_pretrained casts the weight to. It is the stored one in a GGUF file, or
     * if `unknown` is set. */
    rms_dtype dtype;
    rms_shape shape;
    rms_convention convention; /* last, since it may grow */
} rms_layer;

/* Reads the config and the headers of the files, but no weight. The path is a folder, a GGUF file,
 * or the first part of a split one. If a folder's shard is missing or damaged, only the layers in
 * it get a problem. A split GGUF model needs all its parts. */
RMS_EXPORT rms_status rms_model_open(const char *path, rms_model **model);
RMS_EXPORT void rms_model_release(rms_model *model);

/* Returns the config's model_type or a GGUF file's architecture, or "" if it has none. */
RMS_EXPORT const char *rms_model_type(const rms_model *model);

/* Returns the path of one of the files of weights, an adapter's included, or NULL past the last. */
RMS_EXPORT const char *rms_model_shard(const rms_model *model, size_t index);

/* Returns one of the norms, or NULL past the last. They are sorted by name, with layer 2 before
 * layer 10. */
RMS_EXPORT const rms_layer *rms_model_layer(const rms_model *model, size_t index);

/* Finds a norm by the name of its weight, with or without ".weight". An unknown name is
 * RMS_ERROR_NOT_FOUND, and the message lists the nearest ones. A layer that has a problem is an
 * error too. */
RMS_EXPORT rms_status rms_model_find(const rms_model *model, const char *name,
                                     const rms_layer **layer);

/* Loads that norm as an RMSNorm module, whose weight has the layer's dtype. Call it through the
 * macro, which passes the size of rms_convention.
 *
 * A NULL convention means the layer's own, with its groups and with the order and activation of the
 * gate that rms_norm_forward_gated takes. If that is unknown, the result is RMS_ERROR_UNSUPPORTED.
 */
RMS_EXPORT rms_status rms_model_load_sized(size_t size, const rms_model *model, const char *name,
                                           const rms_convention *convention, rms_device *device,
                                           rms_module **norm);
#define rms_model_load(...) rms_model_load_sized(sizeof(rms_convention), __VA_ARGS__)

RMS_END_DECLS

#endif

/* A model folder's norms, each with its family's conventions. Link rmsnorm::io. The rules in
 * rmsnorm.h and the errors in io.h apply. docs/models.md has the details. */
#ifndef RMSNORM_MODEL_H
#define RMSNORM_MODEL_H

#include "norm.h"

RMS_BEGIN_DECLS

typedef struct rms_model rms_model;

typedef struct rms_layer {
    const char *name;    /* the weight's: "model.norm.weight" */
    const char *path;    /* of the file that holds it */
    const char *problem; /* why it cannot be loaded, which leaves the rest unset; else NULL */
    const char *unknown; /* why its convention is not known, which leaves that unset; else NULL */
    rms_dtype dtype;     /* as from_pretrained casts it; as stored if the convention is not known */
    rms_shape shape;
    rms_convention convention; /* last, since it may grow */
} rms_layer;

/* Reads the config and the headers of the safetensors files, and no weight.
 * A shard that is missing or damaged is a problem of its own layers only. */
RMS_EXPORT rms_status rms_model_open(const char *folder, rms_model **model);
RMS_EXPORT void rms_model_release(rms_model *model);

/* config.json's model_type, or "". */
RMS_EXPORT const char *rms_model_type(const rms_model *model);
/* The path of each file of weights, an adapter's included, then NULL. */
RMS_EXPORT const char *rms_model_shard(const rms_model *model, size_t index);
/* Each norm, with layer 2 before layer 10, then NULL. */
RMS_EXPORT const rms_layer *rms_model_layer(const rms_model *model, size_t index);

/* Finds a norm by its weight's name, with or without ".weight". `layer` is borrowed from the model.
 * RMS_ERROR_NOT_FOUND lists the near names. A layer's problem is an error too. */
RMS_EXPORT rms_status rms_model_find(const rms_model *model, const char *name,
                                     const rms_layer **layer);

/* Loads that norm as an RMSNorm module, with its weight in the layer's dtype. A NULL convention
 * means the model's own, and RMS_ERROR_UNSUPPORTED where that is not known. The model's own has the
 * layer's groups, and the order and activation of its gate for rms_norm_forward_gated. */
RMS_EXPORT rms_status rms_model_load(const rms_model *model, const char *name,
                                     const rms_convention *convention, rms_device *device,
                                     rms_module **norm);
RMS_EXPORT rms_status rms_model_load_sized(size_t size, const rms_model *model, const char *name,
                                           const rms_convention *convention, rms_device *device,
                                           rms_module **norm);
#define rms_model_load(...) rms_model_load_sized(sizeof(rms_convention), __VA_ARGS__)

RMS_END_DECLS

#endif

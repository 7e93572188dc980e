/* A PEFT adapter may lie beside a model's weights. from_pretrained applies it only where the peft
 * package is installed, so the weight of a norm that it changes is ambiguous. Most adapters change
 * no norm, and then the folder loads as usual. */
#ifndef IO_MODELS_TRANSFORMERS_ADAPTER_H
#define IO_MODELS_TRANSFORMERS_ADAPTER_H

#include "io/models/model.h"
#include "io/models/transformers/folder.h"

#define ADAPTER_CONFIG_NAME "adapter_config.json"

/* Refuses the layers that an adapter changes, or all layers if we cannot tell which those are. The
 * adapter's file of weights becomes the model's last shard. */
rms_status refuse_adapted_layers(const model_folder *folder, rms_model *model);

#endif

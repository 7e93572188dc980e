rms_add_library(rmsnorm_io io system.c
  support/input_file.c support/json.c support/suggestions.c support/text.c
  files/file.c files/load.c files/open.c files/save.c
  files/formats/gguf/cursor.c files/formats/gguf/gguf.c files/formats/gguf/metadata.c
  files/formats/gguf/tensors.c
  files/formats/npy.c files/formats/npy_dict.c files/formats/raw.c files/formats/registry.c
  files/formats/safetensors.c files/formats/unrecognized.c
  models/load.c models/model.c models/open.c
  models/gguf/architectures.c models/gguf/gguf.c
  models/table/keys.c models/table/patterns.c models/table/search.c models/table/table.c
  models/transformers/adapter.c models/transformers/config.c models/transformers/convention.c
  models/transformers/dtype.c models/transformers/duplicates.c models/transformers/folder.c
  models/transformers/mlx.c models/transformers/names.c models/transformers/shards.c
  models/transformers/transformers.c models/transformers/weights.c)
# An installed static library cannot name our build's targets, so it passes on Jansson's flags.
target_link_libraries(rmsnorm_io PUBLIC rmsnorm
  PRIVATE $<BUILD_INTERFACE:rmsnorm_atomic_file> $<BUILD_INTERFACE:PkgConfig::Jansson>
          "$<INSTALL_INTERFACE:${Jansson_LDFLAGS}>")

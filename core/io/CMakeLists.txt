rms_add_library(rmsnorm_io io
  source.c json.c near.c
  file.c load.c save.c npy.c safetensors.c
  folder.c config.c shards.c names.c dtypes.c families.c refusals.c adapter.c layers.c
)
target_link_libraries(rmsnorm_io PUBLIC rmsnorm PRIVATE PkgConfig::Jansson)

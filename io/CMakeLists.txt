set(files text.c source.c json.c near.c entries.c npy.c raw.c safetensors.c file.c load.c
  save.c)
set(models config.c names.c model_dtype.c patterns.c table.c keys.c search.c refusals.c
  mlx.c describe.c shards.c adapter.c folder.c lookup.c)
list(TRANSFORM files PREPEND files/)
list(TRANSFORM models PREPEND models/)
rms_add_library(rmsnorm_io io ${files} ${models})
target_link_libraries(rmsnorm_io PUBLIC rmsnorm PRIVATE rmsnorm_atomic_file PkgConfig::Jansson)

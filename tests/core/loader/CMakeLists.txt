# <folder>/rmsnorm-<name>.so, from variant.c. Further arguments are definitions.
function(add_variant folder name variant)
  set(target loader-${folder}-${name})
  rms_add_backend(${target} variant.c TEST_FOLDER ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  set_target_properties(rmsnorm-${target} PROPERTIES OUTPUT_NAME rmsnorm-${name}
    EXPORT_COMPILE_COMMANDS OFF)
  target_compile_definitions(rmsnorm-${target} PRIVATE VARIANT=${variant} NAME="${name}" ${ARGN})
endfunction()

add_variant(good alpha sound PRIORITY=300)
add_variant(good beta sound PRIORITY=400)
add_variant(good modest sound)
add_variant(good shorter shorter)
add_variant(good longer longer)
add_variant(twin alpha sound PRIORITY=300 MARK=2)
add_variant(twin inference forward_only PRIORITY=900)
add_variant(lazy wanted sound)
add_variant(lazy bystander sound)
foreach(variant declines other_major too_short null_slot device_without_memory cannot_open no_device
    no_dtype)
  add_variant(bad ${variant} ${variant} PRIORITY=900)
endforeach()
add_variant(bad no_entry sound rms_plugin_entry=misspelled_entry)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/bad/rmsnorm-text.so "This is text, and long enough to be "
  "mistaken for the header of a shared object by a careless reader.\n")

# The library is there to link against, but nowhere that the dynamic loader looks.
add_library(loader_dependency SHARED dependency.c)
target_link_libraries(loader_dependency PRIVATE rmsnorm::plugin)
set_target_properties(loader_dependency PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_variant(bad needy sound DEPENDENCY PRIORITY=900)
target_link_libraries(rmsnorm-loader-bad-needy PRIVATE loader_dependency)
set_target_properties(rmsnorm-loader-bad-needy PROPERTIES SKIP_BUILD_RPATH ON
  EXPORT_COMPILE_COMMANDS ON) # the one that is linted

rms_add_suite(core_search test_search.c variant.c LIBRARIES ${CMAKE_DL_LIBS})
target_compile_definitions(test_core_search PRIVATE FOLDERS="${CMAKE_CURRENT_BINARY_DIR}"
  VARIANT=sound NAME="linked" MARK=3 rms_plugin_entry=linked_entry
  CPU_IS_LINKED=$<BOOL:${RMSNORM_STATIC}>)

rms_add_core_suites(core plugin select)

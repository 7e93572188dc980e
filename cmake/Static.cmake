# Static libraries, for RMSNORM_STATIC.
#
# An ordinary archive would show a program all our internal names, such as `append`, and those would
# clash with its own. So each library is first linked into one object, whose internal names are then
# made local. A backend gets the same treatment before it joins the core.

# The checkers need `reference`, and a static program has no folder of plugins to find it in.
set(linked_backends cpu reference)

# What a program must link besides the core. The CMake package and pkg-config both use this.
set(static_link_flags -pthread -ldl -lm)
if(RMSNORM_OPENMP)
  separate_arguments(openmp_flags UNIX_COMMAND "${OpenMP_C_FLAGS}")
  list(APPEND static_link_flags ${openmp_flags})
endif()

# objcopy needs machine code, even where a parent project asks for link-time optimization.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
add_compile_options($<$<COMPILE_LANGUAGE:C>:-fno-lto>)

# The compiler's own names stay global, since the linker merges their copies.
set(make_names_local ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=__* --keep-global-symbol=DW.*)

function(rms_add_static_library target)
  add_library(${target} STATIC ${ARGN})
  set_target_properties(${target} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  set(archive $<TARGET_FILE:${target}>)
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
    COMMAND ${CMAKE_LINKER} -r -o ${target}.o --whole-archive ${archive}
    COMMAND ${make_names_local} --keep-global-symbol=rms_* ${target}.o
    COMMAND ${CMAKE_COMMAND} -E rm ${archive}
    COMMAND ${CMAKE_AR} rcs ${archive} ${target}.o)
endfunction()

# Links the objects of the plugin rmsnorm-<name> into `target`, with <name>_entry as their entry
# point. Further arguments are archives that the plugin needs.
function(rms_link_backend_into target name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(OUTPUT ${object} DEPENDS rmsnorm-${name} VERBATIM COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_LINKER} -r -o ${object} $<TARGET_OBJECTS:rmsnorm-${name}> ${ARGN}
    COMMAND ${make_names_local} --redefine-sym rms_plugin_entry=${name}_entry
      --keep-global-symbol=${name}_entry ${object})
  target_sources(${target} PRIVATE ${object})
endfunction()

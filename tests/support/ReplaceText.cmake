# Writes `copy`, which is the file `original` with each `text` in it replaced. The tests of the GPU
# backends plant faults in this way. Configuring fails if the text is gone, so no fault can lapse.
function(rms_copy_with_replacement original copy text replacement)
  file(READ ${original} code)
  string(FIND "${code}" "${text}" position)
  if(position LESS 0)
    message(FATAL_ERROR "${original} no longer has this text, which a test replaces: ${text}\n"
      "Update the test in ${CMAKE_CURRENT_LIST_FILE}.")
  endif()
  string(REPLACE "${text}" "${replacement}" code "${code}")
  file(CONFIGURE OUTPUT ${copy} CONTENT "@code@" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
endfunction()

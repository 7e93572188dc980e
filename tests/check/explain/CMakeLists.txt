add_library(explain_fixtures OBJECT
  fixtures/draws.c fixtures/engine.c fixtures/judge.c fixtures/kinds.c fixtures/random.c
  fixtures/read_back.c)
target_link_libraries(explain_fixtures PUBLIC test_support)

# This suite has the library's objects in place of the library, so that it can read the table of
# causes, which is not exported.
rms_add_suite(explain test_beyond_theories.c test_explain.c test_rows.c
  causes/test_table.c formula/test_rounding.c
  formula/test_silu.c report/test_codes.c report/test_places.c $<TARGET_OBJECTS:rmsnorm_check>
  LIBRARIES explain_fixtures Threads::Threads)
target_compile_definitions(test_explain PRIVATE EXPLAIN_PAGE="${PROJECT_SOURCE_DIR}/docs/reference/explain.md")

if(NOT RMSNORM_QUICK_TESTS)
  rms_add_suite(confusion test_confusion.c test_training_sizes.c test_unknown_formulas.c
    LIBRARIES explain_fixtures rmsnorm::check)
endif()

/* Lists of phrases, from which a finding learns what its cases have in common. */
#include <string.h>

#include "check/cases/phrases.h"
#include "suite.h"

TEST(phrases_are_joined_by_commas_and_cut_to_fit) {
    char text[16] = "";
    add_phrase(text, sizeof text, "rows %d", 3);
    add_phrase(text, sizeof text, "%s", "");
    CHECK(strcmp(text, "rows 3") == 0);
    add_phrase(text, sizeof text, "without affine");
    CHECK(strcmp(text, "rows 3, without") == 0);
}

static bool have_in_common(const char *first, const char *second, const char *expected) {
    char text[64] = "";
    add_phrase(text, sizeof text, "%s", first);
    keep_common_phrases(text, second);
    return strcmp(text, expected) == 0;
}

TEST(only_whole_phrases_are_common) {
    CHECK(have_in_common("a, bb, c", "c, bb, a", "a, bb, c"));
    CHECK(have_in_common("a, bb, c", "bb", "bb"));
    CHECK(have_in_common("a, bb, c", "c, a", "a, c"));
    CHECK(have_in_common("rows 1, width 16", "rows 17, width 1", ""));
    CHECK(have_in_common("", "a", ""));
}

/* The names that an error message offers in place of one that was not found. */
#include <string.h>

#include "fixtures/models.h"

static bool message_ends_with(const char *words) {
    const char *found = strstr(rms_last_error(), words);
    return found && strcmp(found, words) == 0;
}

TEST(the_five_nearest_names_are_offered_and_the_nearest_comes_first) {
    write_weights("f", NAMES("a", "g", "ga", "gam", "gamm", "gamma1", "zzzzzzzzzz"));
    FAILS(try_loading("f", "gamma"), RMS_ERROR_NOT_FOUND, "it has no tensor 'gamma'");
    CHECK(message_ends_with("the nearest: 'gamm', 'gamma1', 'gam', 'ga', 'a'"));
}

TEST(without_a_name_the_first_five_are_offered) {
    write_weights("f", NAMES("f", "eeee", "d", "c", "bbbbbbbb", "a"));
    FAILS(try_loading("f", NULL), RMS_ERROR_ARGUMENT, "it holds 6 tensors");
    CHECK(message_ends_with("such as 'a', 'bbbbbbbb', 'c', 'd', 'eeee'"));
}

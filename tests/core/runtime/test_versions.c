/* Structs from programs that were built against other headers. */
#include "fixtures.h"

TEST(a_shorter_struct_gets_zeros_for_what_it_lacks) {
    const int32_t given[2] = {7, 8};
    int32_t current[3] = {-1, -1, -1};
    OK(rms_struct_read("pair", 4, given, sizeof given, current, sizeof current));
    CHECK(current[0] == 7 && current[1] == 8 && current[2] == 0);
    REFUSED(rms_struct_read("pair", 12, given, sizeof given, current, sizeof current), "size is 8");
}

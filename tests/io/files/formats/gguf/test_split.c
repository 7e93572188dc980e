/* A GGUF model that is split into parts. */
#include <unistd.h>

#include "fixtures/gguf.h"

#define FIRST PART(1, 3)

static void write_three_parts(void) {
    write_gguf_part(FIRST, 1, 3, 3, NAMES("a"));
    write_gguf_part(PART(2, 3), 2, 3, 3, NAMES("b"));
    write_gguf_part(PART(3, 3), 3, 3, 3, NAMES("c"));
}

TEST(the_first_part_stands_for_all_and_a_later_one_for_itself) {
    write_three_parts();
    OK(try_loading(FIRST, "a"));
    OK(try_loading(FIRST, "c"));
    FAILS(try_loading(FIRST, "d"), RMS_ERROR_NOT_FOUND, "the nearest: 'a', 'b', 'c'");
    OK(try_loading(PART(2, 3), "b"));
    FAILS(try_loading(PART(2, 3), "c"), RMS_ERROR_NOT_FOUND,
          "it is part 2 of 3 of a split model: give the first, " FIRST);
}

TEST(a_missing_part_takes_only_its_own_tensors_away) {
    write_three_parts();
    REQUIRE(remove(PART(2, 3)) == 0);
    OK(try_loading(FIRST, "a"));
    OK(try_loading(FIRST, "c"));
    FAILS(try_loading(FIRST, "b"), RMS_ERROR_NOT_FOUND, PART(2, 3) ": cannot open it");
}

TEST(a_part_that_was_renamed_says_which_name_it_needs) {
    write_three_parts();
    REQUIRE(rename(FIRST, "first") == 0 && rename(PART(2, 3), "second") == 0);
    OK(try_loading("first", "a"));
    FAILS(try_loading("first", "c"), RMS_ERROR_NOT_FOUND, "does not end in -00001-of-00003.gguf");
    FAILS(try_loading("second", "c"), RMS_ERROR_NOT_FOUND, "does not end in -00002-of-00003.gguf");
}

TEST(a_merged_file_has_a_count_of_zero) {
    write_gguf_part("merged", 1, 0, 2, NAMES("a", "b"));
    OK(try_loading("merged", "b"));
    FAILS(try_loading("merged", "c"), RMS_ERROR_NOT_FOUND, "the nearest");
}

#define REFUSES(words) FAILS(try_loading(FIRST, "a"), RMS_ERROR_FORMAT, words)

TEST(parts_that_do_not_belong_together_are_refused) {
    write_three_parts();
    write_gguf_part(PART(3, 3), 2, 3, 3, NAMES("c"));
    REFUSES(PART(3, 3) ": its header says that it is not part 3 of this model");
    write_gguf_part(PART(3, 3), 3, 4, 3, NAMES("c"));
    REFUSES("not part 3 of this model");
    write_gguf_part(PART(3, 3), 3, 3, 3, NAMES("c", "d"));
    REFUSES("not part 3 of this model");
    write_gguf_part(PART(3, 3), 3, 3, 3, NAMES("a"));
    REFUSES("it has two tensors named 'a'");
    write_gguf_part(PART(3, 3), 3, 3, 3, (const char *const[]){NULL});
    REFUSES("its parts hold 2 tensors, where it says 3");
}

TEST(a_damaged_part_is_named) {
    write_three_parts();
    for (long size = 161; size > 4; size -= 13) {
        REQUIRE(truncate(PART(2, 3), size) == 0);
        REFUSES(PART(2, 3));
        REFUSES("cut short");
    }
    write_json(PART(2, 3), "version https://git-lfs.github.com/spec/v1");
    REFUSES(PART(2, 3) ": it is a Git LFS pointer");
    write_json(PART(2, 3), "<html>");
    REFUSES(PART(2, 3) ": it is not a GGUF file");
}

TEST(split_keys_out_of_range_are_refused) {
    write_gguf_part(FIRST, 1, 10001, 1, NAMES("a"));
    REFUSES("its split.count is not an integer from 0 to 10000");
    write_gguf_part(FIRST, 4, 3, 1, NAMES("a"));
    REFUSES("its split.no is not an integer from 0 to 2");
    write_gguf_part(FIRST, 1, 3, -1, NAMES("a"));
    REFUSES("its split.tensors.count is not an integer from 1 to 100000");
}

TEST(a_part_that_changes_while_the_model_is_open_is_named) {
    write_three_parts();
    rms_file *file = NULL;
    rms_tensor *tensor = NULL;
    OK(rms_file_open(FIRST, &file));
    REQUIRE(truncate(PART(3, 3), 1000) == 0);
    FAILS(rms_file_load(file, "c", reference_device(), RMS_F32, &tensor), RMS_ERROR_IO,
          PART(3, 3) ": it was changed");
    rms_file_release(file);
}

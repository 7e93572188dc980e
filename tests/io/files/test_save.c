/* Saving tensors, whole and in pieces. ../test_system_faults.c covers a full disk and a kill. */
#include <sys/stat.h>
#include <unistd.h>

#include "fixtures/tensor_files.h"

/* Saves and releases the tensors. rms_file_check_save must give the same status and write nothing,
 * and a save that fails must leave no file behind. */
static rms_status check_and_save(const char *path, rms_dict *tensors) {
    const size_t files_before = count_files();
    const rms_status checked = rms_file_check_save(path, tensors);
    CHECK(count_files() == files_before);
    const rms_status status = rms_file_save(path, tensors);
    CHECK(status == checked);
    CHECK(status == RMS_OK || count_files() == files_before);
    rms_dict_release(tensors);
    return status;
}

static rms_dict *one_tensor_named(const char *name) {
    return dict_with(NULL, name, counting_tensor(RMS_F32, RMS_SHAPE(2)));
}

/* --- What is saved --- */

TEST(every_dtype_and_shape_comes_back) {
    const rms_dtype dtypes[] = {RMS_BF16, RMS_F16, RMS_F32, RMS_F64};
    const rms_shape shapes[] = {
        {.rank = 0}, RMS_SHAPE(5), RMS_SHAPE(0, 4), RMS_SHAPE(1, 2, 1, 2, 1, 2, 1, 3)};
    for (size_t d = 0; d < COUNT(dtypes); d++) {
        for (size_t s = 0; s < COUNT(shapes); s++) {
            const rms_shape_text shape = rms_shape_format(shapes[s]);
            OK(check_and_save("f.safetensors",
                              dict_with(NULL, "y", counting_tensor(dtypes[d], shapes[s]))));
            CHECK(file_is_counting("f.safetensors", "y", dtypes[d], shape.text));
            if (dtypes[d] == RMS_BF16) continue;
            OK(check_and_save("./F.NPY",
                              dict_with(NULL, "y", counting_tensor(dtypes[d], shapes[s]))));
            CHECK(file_is_counting("F.NPY", NULL, dtypes[d], shape.text));
        }
    }
}

TEST(a_strided_view_is_saved_packed) {
    float reversed[] = {3, 2, 1};
    const rms_external external = {.size = sizeof external,
                                   .location = {RMS_MEMORY_HOST, 0},
                                   .buffer = {&reversed[2], 0},
                                   .dtype = RMS_F32,
                                   .shape = RMS_SHAPE(3),
                                   .strides = (const int64_t[]){-1}};
    rms_tensor *view = NULL;
    OK(rms_tensor_wrap(reference_device(), &external, &view));
    OK(check_and_save("f.npy", dict_with(NULL, "y", view)));
    CHECK(file_is_counting("f.npy", NULL, RMS_F32, "[3]"));
}

TEST(what_a_format_cannot_hold_is_refused) {
    write_file("f.npy", "old", 3);
    FAILS(check_and_save("f.npy", dict_with(one_tensor_named("dx"), "dweight",
                                            counting_tensor(RMS_F32, RMS_SHAPE(1)))),
          RMS_ERROR_UNSUPPORTED, "holds one tensor, and there are 2; use .safetensors");
    FAILS(check_and_save("f.npy", dict_with(NULL, "y", counting_tensor(RMS_BF16, RMS_SHAPE(1)))),
          RMS_ERROR_UNSUPPORTED, "cannot hold bf16");
    CHECK(file_holds("f.npy", "old"));
    FAILS(check_and_save("f.safetensors", one_tensor_named("__metadata__")), RMS_ERROR_ARGUMENT,
          "reserves");
    FAILS(check_and_save("f.safetensors", one_tensor_named("\xff")), RMS_ERROR_ARGUMENT,
          "not UTF-8");
    FAILS(check_and_save("f.pt", one_tensor_named("y")), RMS_ERROR_ARGUMENT,
          "must end in .safetensors or .npy");
    FAILS(check_and_save("f", one_tensor_named("y")), RMS_ERROR_ARGUMENT, "must end in");
    FAILS(check_and_save(NULL, one_tensor_named("y")), RMS_ERROR_ARGUMENT, "NULL");
    FAILS(check_and_save("f.npy", NULL), RMS_ERROR_ARGUMENT, "NULL");
}

TEST(views_that_together_exceed_any_file_are_refused) {
    rms_tensor *one = counting_tensor(RMS_F32, RMS_SHAPE(1));
    rms_dict *tensors = NULL;
    for (int i = 0; i < 200; i++) {
        rms_tensor *huge;
        OK(rms_tensor_view(one, RMS_SHAPE(INT64_C(1) << 54), (const int64_t[]){0}, 0, &huge));
        char name[16];
        (void)snprintf(name, sizeof name, "%d", i);
        tensors = dict_with(tensors, name, huge);
    }
    rms_tensor_release(one);
    FAILS(check_and_save("huge.safetensors", tensors), RMS_ERROR_ARGUMENT, "more than 2^62 bytes");
}

TEST(a_placeholder_has_nothing_to_save) {
    rms_module *norm = NULL;
    OK(rms_norm_placeholder(reference_device(), RMS_SHAPE(2), 1e-6, &norm));
    rms_dict *tensors = dict_with(NULL, "w", rms_tensor_retain(rms_norm_weight(norm)));
    FAILS(rms_file_save("f.npy", tensors), RMS_ERROR_ARGUMENT, "placeholder");
    CHECK(count_files() == 0);
    rms_dict_release(tensors);
    rms_module_release(norm);
}

/* --- Where it is saved, which common/atomic_file.c decides --- */

static struct stat info_of(const char *path) {
    struct stat info;
    REQUIRE(lstat(path, &info) == 0);
    return info;
}

TEST(a_replaced_file_keeps_its_mode_its_owners_and_its_links) {
    const mode_t usual_mask = umask(027);
    OK(check_and_save("new.npy", one_tensor_named("y")));
    CHECK((info_of("new.npy").st_mode & 0777) == 0640);
    write_file("old", "old", 3);
    REQUIRE(chmod("old", 0606) == 0 && symlink("old", "link.npy") == 0);
    (void)!chown("old", 1234, 5678); /* if we are root */
    const struct stat before = info_of("old");
    OK(check_and_save("link.npy", one_tensor_named("y")));
    CHECK(info_of("old").st_uid == before.st_uid && info_of("old").st_gid == before.st_gid);
    CHECK(S_ISLNK(info_of("link.npy").st_mode) && (info_of("old").st_mode & 0777) == 0606);
    CHECK(file_is_counting("old", NULL, RMS_F32, "[2]") && count_files() == 3);
    umask(usual_mask);
}

TEST(another_writers_partial_file_is_left_alone) {
    char partial[64];
    (void)snprintf(partial, sizeof partial, "rmsnorm-%d-0.partial", (int)getpid());
    write_file(partial, "theirs", 6);
    OK(check_and_save("f.npy", one_tensor_named("y")));
    CHECK(file_holds(partial, "theirs"));
}

TEST(a_path_that_cannot_be_a_file_is_refused) {
    write_file("file", "old", 3);
    REQUIRE(mkdir("folder.npy", 0700) == 0 && mkfifo("pipe.npy", 0600) == 0);
    REQUIRE(symlink("absent", "link.npy") == 0);
    FAILS(check_and_save("folder.npy", one_tensor_named("y")), RMS_ERROR_IO, "not a regular file");
    FAILS(check_and_save("pipe.npy", one_tensor_named("y")), RMS_ERROR_IO, "not a regular file");
    FAILS(check_and_save("link.npy", one_tensor_named("y")), RMS_ERROR_IO, "a link to nothing");
    FAILS(check_and_save("file/f.npy", one_tensor_named("y")), RMS_ERROR_IO, "Not a directory");
    FAILS(check_and_save("absent/f.npy", one_tensor_named("y")), RMS_ERROR_NOT_FOUND,
          "cannot write in its folder");
}

/* --- Saving in pieces --- */

typedef enum mistake {
    NO_MISTAKE,
    RETURNS_ERROR,
    GIVES_NOTHING,
    GIVES_TOO_MUCH,
    GIVES_OTHER_DTYPE
} mistake;

/* Its first call gives the start of the tensor "narrow". Its second gives the rest of that and all
 * of "wide", unless it makes a mistake. */
typedef struct producer {
    mistake on_second_call;
    int calls;
    rms_tensor *narrow, *narrow_start, *narrow_rest, *wide;
} producer;

static rms_status next_pieces(void *user, const rms_tensor **pieces) {
    enum { NARROW, WIDE };
    producer *self = user;
    if (++self->calls == 1) {
        pieces[NARROW] = self->narrow_start;
        return RMS_OK;
    }
    const mistake made = self->on_second_call;
    if (made == RETURNS_ERROR) return rms_set_error(RMS_ERROR_DEVICE, "the producer failed");
    if (made == GIVES_NOTHING) return RMS_OK;
    pieces[NARROW] = made == GIVES_TOO_MUCH ? self->narrow : self->narrow_rest;
    pieces[WIDE] = made == GIVES_OTHER_DTYPE ? self->narrow_start : self->wide;
    return RMS_OK;
}

/* The old file must survive exactly if the save fails. */
static rms_status save_pieces_over_old_file(mistake on_second_call) {
    producer source = {.on_second_call = on_second_call,
                       .narrow = counting_tensor(RMS_F16, RMS_SHAPE(2, 3)),
                       .wide = counting_tensor(RMS_F64, RMS_SHAPE(3))};
    OK(rms_tensor_view(source.narrow, RMS_SHAPE(4), NULL, 0, &source.narrow_start));
    OK(rms_tensor_view(source.narrow, RMS_SHAPE(2), NULL, 4, &source.narrow_rest));
    rms_dict *outlines = dict_with(dict_with(NULL, "narrow", source.narrow), "wide", source.wide);

    write_file("f.safetensors", "old", 3);
    const rms_status status = rms_file_save_pieces("f.safetensors", outlines, next_pieces, &source);
    CHECK(file_holds("f.safetensors", "old") == (status != RMS_OK) && count_files() == 1);
    rms_tensor_release(source.narrow_start);
    rms_tensor_release(source.narrow_rest);
    rms_dict_release(outlines);
    return status;
}

TEST(pieces_make_a_whole_file) {
    OK(save_pieces_over_old_file(NO_MISTAKE));
    CHECK(file_is_counting("f.safetensors", "narrow", RMS_F16, "[2, 3]"));
    CHECK(file_is_counting("f.safetensors", "wide", RMS_F64, "[3]"));
}

TEST(a_producers_mistake_changes_no_file) {
    FAILS(save_pieces_over_old_file(RETURNS_ERROR), RMS_ERROR_DEVICE, "the producer failed");
    FAILS(save_pieces_over_old_file(GIVES_NOTHING), RMS_ERROR_ARGUMENT, "end before");
    FAILS(save_pieces_over_old_file(GIVES_TOO_MUCH), RMS_ERROR_ARGUMENT,
          "'narrow' goes past the end");
    FAILS(save_pieces_over_old_file(GIVES_OTHER_DTYPE), RMS_ERROR_ARGUMENT,
          "'wide' is f16, but its outline is f64");
}

TEST(saving_in_pieces_refuses_null_arguments) {
    FAILS(rms_file_save_pieces("f.npy", NULL, NULL, NULL), RMS_ERROR_ARGUMENT, "next is NULL");
    FAILS(rms_file_save_pieces(NULL, NULL, next_pieces, NULL), RMS_ERROR_ARGUMENT, "path is NULL");
    FAILS(rms_file_save_pieces("f.npy", NULL, next_pieces, NULL), RMS_ERROR_ARGUMENT,
          "outlines is NULL");
}

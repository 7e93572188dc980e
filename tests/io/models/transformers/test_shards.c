/* Models whose weights are in several files, with an index. */
#include <sys/stat.h>
#include <unistd.h>

#include "fixtures/models.h"

TEST(shards_may_be_links_and_a_bad_one_spoils_only_its_layers) {
    REQUIRE(mkdir("m", 0700) == 0 && symlink("../blob", "m/a..b") == 0);
    write_weights("blob", NAMES("norm.weight", "layers.4.norm.weight"));
    write_json("m/lfs", "version https://git-lfs.github.com/spec/v1");
    write_safetensors(
        "m/fp8", "{'layers.5.norm.weight':{'dtype':'F8_E5M2','shape':[2],'data_offsets':[0,2]}}",
        NULL, 2);
    write_json("m/config.json", "{'model_type':'llama'}");
    write_json(
        "m/" INDEX_NAME,
        "{'weight_map':{'norm.weight':'a..b','head.weight':'unused','layers.1.norm.weight':'absent'"
        ","
        "'layers.2.norm.weight':'lfs','layers.3.norm.weight':'a..b','layers.4.norm.weight':'a..b',"
        "'layers.4.norm.bias':'unused','layers.5.norm.weight':'fp8'}}");
    OK(open_model("m"));
    OK(try_layer("norm"));
    CHECK(rms_model_shard(model, 4) && !rms_model_shard(model, 5));
    FAILS(try_layer("layers.1.norm"), RMS_ERROR_NOT_FOUND, "m/absent: cannot open it");
    FAILS(try_layer("layers.2.norm"), RMS_ERROR_FORMAT, "m/lfs: it is a Git LFS pointer");
    FAILS(try_layer("layers.3.norm"), RMS_ERROR_FORMAT, "m/a..b lacks it");
    FAILS(try_layer("layers.4.norm"), RMS_ERROR_UNSUPPORTED, "has a bias");
    FAILS(try_layer("layers.5.norm"), RMS_ERROR_UNSUPPORTED, "F8_E5M2");
}

TEST(a_stale_copy_is_not_taken_for_a_norm_whose_shard_is_missing) {
    write_json("config.json", "{'model_type':'llama'}");
    write_weights("a", NAMES("head.weight", "norm.weight"));
    write_json(INDEX_NAME, "{'weight_map':{'head.weight':'a','norm.weight':'b'}}");
    OK(open_model("."));
    FAILS(try_layer("norm"), RMS_ERROR_NOT_FOUND, "./b: cannot open it");
}

TEST(an_empty_index_is_a_model_without_shards_or_norms) {
    write_json("config.json", "{}");
    write_json(INDEX_NAME, "{'weight_map':{}}");
    OK(open_model("."));
    CHECK(!rms_model_shard(model, 0) && !rms_model_layer(model, 0));
}

TEST(a_shard_outside_the_folder_is_refused) {
    char absolute[2048];
    write_weights("outside", NAMES("norm.weight"));
    REQUIRE(mkdir("m", 0700) == 0 && getcwd(absolute, sizeof absolute));
    write_json("m/config.json", "{'model_type':'llama'}");
    const char *const shards[] = {absolute, "..", "../outside", "a/../../outside", "./.."};
    for (size_t i = 0; i < COUNT(shards); i++) {
        write_json("m/" INDEX_NAME, "{'weight_map':{'norm.weight':'%s'}}", shards[i]);
        FAILS(open_model("m"), RMS_ERROR_FORMAT, "is outside the folder");
    }
}

TEST(a_damaged_index_is_named) {
    static const struct {
        const char *index, *message;
    } cases[] = {
        {"{}", INDEX_NAME ": it has no weight_map"},
        {"{'weight_map':{'a':1}}", "names no shard for 'a'"},
        {"{'weight_map':{'a':''}}", "names no shard for 'a'"},
        {"{'weight_map':{'a':'x\\u0000/y'}}", "not valid"},
        {"{'weight_map':{'a':'x','a':'y'}}", "duplicate"},
        {"{\n\n  'a':  Infinity,  }", "not valid at line 3, column 20"},
        {"{'a':NaNs}", "not valid"},
        {"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"},
        {"\xff\xfe{", "UTF-16"},
        {"\xfe\xff", "UTF-16"},
    };
    write_json("config.json", "{}");
    for (size_t i = 0; i < COUNT(cases); i++) {
        write_json(INDEX_NAME, "%s", cases[i].index);
        FAILS(open_model("."), RMS_ERROR_FORMAT, cases[i].message);
    }
}

TEST(an_index_beyond_a_limit_is_refused) {
    write_json("config.json", "{}");
    write_file(INDEX_NAME, "", 0);
    REQUIRE(truncate(INDEX_NAME, 100000001) == 0);
    FAILS(open_model("."), RMS_ERROR_FORMAT, "100000001 bytes; the limit is 100000000");

    FILE *index = create_file(INDEX_NAME);
    (void)fputs("{\"weight_map\":{", index);
    for (int i = 0; i <= 10000; i++) (void)fprintf(index, "%s\"%d\":\"%d\"", i ? "," : "", i, i);
    (void)fputs("}}", index);
    close_file(index);
    FAILS(open_model("."), RMS_ERROR_FORMAT, "more shards than the limit of 10000");
}

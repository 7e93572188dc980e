/* Which file is a folder's config. */
#include <string.h>
#include <sys/stat.h>

#include "fixtures/models.h"

TEST(a_folder_without_a_config_says_what_to_give) {
    FAILS(open_model("absent"), RMS_ERROR_NOT_FOUND, "absent: cannot open the model");
    FAILS(open_model("."), RMS_ERROR_NOT_FOUND, "config.json: cannot open it");
    REQUIRE(mkdir("snapshots", 0700) == 0);
    FAILS(open_model("."), RMS_ERROR_NOT_FOUND, "one of the folders in its snapshots/");
    write_json("config.json", "{}");
    FAILS(open_model("config.json"), RMS_ERROR_ARGUMENT, "is a file; give the folder");
}

TEST(the_newest_versioned_config_that_is_not_too_new_replaces_config_json) {
    write_weights("model.safetensors", NAMES("norm.weight"));
    write_json("config.json",
               "{'model_type':'plain','configuration_files':[1,'config.4.1.json','config.4.json',"
               "'config.json','config.98.json','config.99.json','config.97.json']}");
    FAILS(open_model("."), RMS_ERROR_NOT_FOUND,
          "configuration_files in config.json: ./config.4.1.json");

    write_json("config.4.1.json", "{'model_type':'versioned'}");
    OK(open_model("."));
    CHECK(strcmp(rms_model_type(model), "versioned") == 0);
}

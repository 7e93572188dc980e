/* Dicts of named tensors. */
#include "fixtures.h"

TEST(a_dict_keeps_order_names_and_tensors) {
    rms_dict *dict;
    OK(rms_dict_new(&dict));
    keep_dict(dict);
    for (int i = 0; i < 12; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", 11 - i);
        rms_tensor *tensor;
        OK(rms_tensor_ones(device_named("cpu"), RMS_F32, RMS_SHAPE(i + 1), &tensor));
        OK(rms_dict_add(dict, name, tensor));
        rms_tensor_release(tensor);
    }
    REFUSED(rms_dict_add(dict, "3", rms_dict_tensor(dict, 0)), "already a tensor named \"3\"");
    CHECK(rms_dict_count(dict) == 12 && strcmp(rms_dict_name(dict, 2), "9") == 0);
    CHECK(rms_dict_find(dict, "9") == rms_dict_tensor(dict, 2));
    CHECK(rms_tensor_count(rms_dict_find(dict, "9")) == 3);
    CHECK(!rms_dict_name(dict, 12) && !rms_dict_tensor(dict, 12));
    CHECK(!rms_dict_find(dict, "12") && !rms_dict_find(dict, NULL));
}

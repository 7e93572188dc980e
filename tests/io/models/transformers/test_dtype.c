/* The dtype that a norm's weight is cast to. */
#include "fixtures/models.h"

TEST(a_weight_has_the_dtype_that_the_model_is_loaded_in) {
    static const struct {
        const char *config;
        rms_dtype dtype;
    } cases[] = {
        {"{'model_type':'llama','dtype':'bfloat16','torch_dtype':'float16'}", RMS_BF16},
        {"{'model_type':'llama','dtype':null,'torch_dtype':'half'}", RMS_F16},
        {"{'model_type':'llama','dtype':{'':'float64'}}", RMS_F64},
        {"{'model_type':'llama','dtype':'int8'}", RMS_F32},
        {"{'model_type':'llama','dtype':'float','torch_dtype':'half'}", RMS_F32},
        {"{'model_type':'llama','dtype':'double'}", RMS_F64},
        {"{'model_type':'deepseek_v4','dtype':'bfloat16'}", RMS_F32},
        {"{'model_type':'gpt_oss','dtype':'float16'}", RMS_F32},
        {"{'model_type':'gpt_oss','dtype':'bfloat16'}", RMS_BF16},
        {"{'model_type':'llama','quantization_config':{'quant_method':'fbgemm_fp8'}}", RMS_BF16},
        {"{'model_type':'llama','text_config':{'quantization_config':{'quant_method':'fp_quant'}}}",
         RMS_BF16},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        rms_module *norm = NULL;
        CHECK_THAT(open_one_norm(cases[i].config, "norm.weight")->dtype == cases[i].dtype, "%s",
                   cases[i].config);
        OK(rms_model_load(model, "norm", NULL, reference_device(), &norm));
        CHECK(rms_load(rms_tensor_data(rms_norm_weight(norm)), cases[i].dtype, 1) == 3);
        rms_module_release(norm);
    }
}

TEST(without_a_dtype_in_the_config_the_index_or_the_first_tensor_gives_it) {
    write_json("config.json", "{'model_type':'llama'}");
    write_safetensors("shard",
                      "{'a':{'dtype':'I32','shape':[],'data_offsets':[0,4]},"
                      "'b':{'dtype':'BF16','shape':[2],'data_offsets':[4,8]},"
                      "'norm.weight':{'dtype':'F32','shape':[2],'data_offsets':[8,16]}}",
                      NULL, 16);
    write_json(INDEX_NAME, "{'weight_map':{'norm.weight':'shard'}}");
    OK(open_model("."));
    CHECK(rms_model_layer(model, 0)->dtype == RMS_BF16);

    write_json(INDEX_NAME, "{'metadata':{'dtype':'float16'},'weight_map':{'norm.weight':'shard'}}");
    OK(open_model("."));
    CHECK(rms_model_layer(model, 0)->dtype == RMS_F16);
}

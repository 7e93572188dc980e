/* The binary interface on 64-bit targets. A change to a line here breaks every plugin and program
 * that is already built, except that a struct which carries its size may grow at its end.
 * This test has passed once it compiles. */
#include <rmsnorm/explain.h>
#include <rmsnorm/io.h>
#include <rmsnorm/model.h>
#include <rmsnorm/plugin.h>
#include <rmsnorm/rmsnorm.h>

#define PIN_VALUE(name, value) _Static_assert((name) == (value), #name " has changed")
#define PIN_SIZE(type, bytes) _Static_assert(sizeof(type) == (bytes), #type " has changed size")
#define PIN_FIELD(type, field, offset)                                                             \
    _Static_assert(offsetof(type, field) == (offset), #type "." #field " has moved")

PIN_VALUE(RMS_ABI_MAJOR, 1);
PIN_VALUE(RMS_SCRATCH_ALIGNMENT, 256);

PIN_SIZE(rms_buffer, 16);
PIN_FIELD(rms_buffer, offset, 8);

PIN_SIZE(rms_device_info, 144);
PIN_FIELD(rms_device_info, promises, 4);
PIN_FIELD(rms_device_info, features, 8);
PIN_FIELD(rms_device_info, description, 16);

PIN_VALUE(RMS_OK, 0);
PIN_VALUE(RMS_ERROR_ARGUMENT, 1);
PIN_VALUE(RMS_ERROR_UNSUPPORTED, 2);
PIN_VALUE(RMS_ERROR_UNAVAILABLE, 3);
PIN_VALUE(RMS_ERROR_NOT_FOUND, 4);
PIN_VALUE(RMS_ERROR_MEMORY, 5);
PIN_VALUE(RMS_ERROR_DEVICE, 6);
PIN_VALUE(RMS_ERROR_IO, 7);
PIN_VALUE(RMS_ERROR_FORMAT, 8);

PIN_VALUE(RMS_DTYPE_NONE, 0);
PIN_VALUE(RMS_F16, 0x1002);
PIN_VALUE(RMS_F32, 0x2002);
PIN_VALUE(RMS_F64, 0x4002);
PIN_VALUE(RMS_BF16, 0x1004);

PIN_VALUE(RMS_MEMORY_HOST, 1);
PIN_VALUE(RMS_MEMORY_CUDA, 2);
PIN_VALUE(RMS_MEMORY_OPENCL, 4);
PIN_VALUE(RMS_MEMORY_OTHER, 12);

PIN_VALUE(RMS_FEATURE_F32, 1);
PIN_VALUE(RMS_FEATURE_F16, 2);
PIN_VALUE(RMS_FEATURE_BF16, 4);
PIN_VALUE(RMS_FEATURE_F64, 8);
PIN_VALUE(RMS_FEATURE_MIXED_DTYPES, 16);
PIN_VALUE(RMS_FEATURE_EARLY_ROUNDING, 32);
PIN_VALUE(RMS_FEATURE_WEIGHT_OFFSET, 64);
PIN_VALUE(RMS_FEATURE_RESIDUAL, 128);
PIN_VALUE(RMS_FEATURE_GATE, 256);
PIN_VALUE(RMS_FEATURE_GROUPS, 512);
PIN_VALUE(RMS_FEATURE_BIAS, 1024);
PIN_VALUE(RMS_FEATURE_L2, 2048);
PIN_VALUE(RMS_FEATURE_FACTOR, 4096);
PIN_VALUE(RMS_FEATURE_ACTIVATION, 8192);
PIN_VALUE(RMS_FEATURE_CHANNELS_FIRST, 16384);
PIN_VALUE(RMS_FEATURE_MODULATION, 32768);
PIN_VALUE(RMS_FEATURE_EXACT_SUM, 65536);
PIN_VALUE(RMS_FEATURE_BACKWARD, 131072);

PIN_VALUE(RMS_STATISTIC_RMS, 0);
PIN_VALUE(RMS_STATISTIC_L2, 1);
PIN_VALUE(RMS_STATISTIC_L2_CLAMPED, 2);
PIN_VALUE(RMS_ACTIVATION_NONE, 0);
PIN_VALUE(RMS_ACTIVATION_SILU, 1);

PIN_VALUE(RMS_GATE_AFTER, 0);
PIN_VALUE(RMS_GATE_BEFORE, 1);
PIN_VALUE(RMS_GATE_SILU, 0);
PIN_VALUE(RMS_GATE_SIGMOID, 1);

PIN_VALUE(RMS_PROMISE_ACCURATE, 1);
PIN_VALUE(RMS_PROMISE_FULL_RANGE, 2);
PIN_VALUE(RMS_PROMISE_SAME_BITS, 4);
PIN_VALUE(RMS_FLUSHES_SUBNORMALS, 8);

PIN_SIZE(rms_error, 512);

PIN_SIZE(rms_operand, 56);
PIN_FIELD(rms_operand, dtype, 16);
PIN_FIELD(rms_operand, strides, 24);
PIN_FIELD(rms_operand, element_stride, 48);

PIN_SIZE(rms_call, 288);
PIN_FIELD(rms_call, direction, 4);
PIN_FIELD(rms_call, rows, 8);
PIN_FIELD(rms_call, width, 16);
PIN_FIELD(rms_call, outer, 24);
PIN_FIELD(rms_call, eps, 48);
PIN_FIELD(rms_call, stream, 56);
PIN_FIELD(rms_call, scratch, 64);
PIN_FIELD(rms_call, scratch_size, 80);
PIN_FIELD(rms_call, x, 88);
PIN_FIELD(rms_call, weight, 96);
PIN_FIELD(rms_call, y, 104);
PIN_FIELD(rms_call, dy, 112);
PIN_FIELD(rms_call, dx, 120);
PIN_FIELD(rms_call, dweight, 128);
PIN_FIELD(rms_call, accumulate, 136);
PIN_FIELD(rms_call, early_rounding, 140);
PIN_FIELD(rms_call, weight_offset, 144);
PIN_FIELD(rms_call, residual, 152);
PIN_FIELD(rms_call, sum, 160);
PIN_FIELD(rms_call, dsum, 168);
PIN_FIELD(rms_call, rows_before, 176);
PIN_FIELD(rms_call, rows_after, 184);
PIN_FIELD(rms_call, gate, 192);
PIN_FIELD(rms_call, dgate, 200);
PIN_FIELD(rms_call, gate_order, 208);
PIN_FIELD(rms_call, gate_activation, 212);
PIN_FIELD(rms_call, gate_rounding, 216);
PIN_FIELD(rms_call, groups, 224);
PIN_FIELD(rms_call, bias, 232);
PIN_FIELD(rms_call, dbias, 240);
PIN_FIELD(rms_call, bias_rounding, 248);
PIN_FIELD(rms_call, statistic, 252);
PIN_FIELD(rms_call, factor, 256);
PIN_FIELD(rms_call, activation, 264);
PIN_FIELD(rms_call, activation_rounding, 268);
PIN_FIELD(rms_call, sample_rows, 272);
PIN_FIELD(rms_call, exact_sum, 280);

PIN_SIZE(rms_strided, 88);
PIN_FIELD(rms_strided, dtype, 16);
PIN_FIELD(rms_strided, strides, 24);

PIN_SIZE(rms_copy, 256);
PIN_FIELD(rms_copy, rank, 4);
PIN_FIELD(rms_copy, shape, 8);
PIN_FIELD(rms_copy, source, 72);
PIN_FIELD(rms_copy, target, 160);
PIN_FIELD(rms_copy, stream, 248);

PIN_SIZE(rms_backend, 224);
PIN_FIELD(rms_backend, abi_version, 4);
PIN_FIELD(rms_backend, name, 8);
PIN_FIELD(rms_backend, description, 16);
PIN_FIELD(rms_backend, priority, 24);
PIN_FIELD(rms_backend, memory, 28);
PIN_FIELD(rms_backend, open, 32);
PIN_FIELD(rms_backend, forward, 40);
PIN_FIELD(rms_backend, backward, 48);
PIN_FIELD(rms_backend, forward_without_affine, 56);
PIN_FIELD(rms_backend, backward_without_affine, 64);
PIN_FIELD(rms_backend, close, 72);
PIN_FIELD(rms_backend, device_count, 80);
PIN_FIELD(rms_backend, scratch_size, 88);
PIN_FIELD(rms_backend, allocate, 96);
PIN_FIELD(rms_backend, free, 104);
PIN_FIELD(rms_backend, upload, 112);
PIN_FIELD(rms_backend, download, 120);
PIN_FIELD(rms_backend, copy, 128);
PIN_FIELD(rms_backend, synchronize, 136);
PIN_FIELD(rms_backend, opaque_handles, 144);
PIN_FIELD(rms_backend, fill, 152);
PIN_FIELD(rms_backend, takes_pieces, 160);
PIN_FIELD(rms_backend, create_stream, 168);
PIN_FIELD(rms_backend, destroy_stream, 176);
PIN_FIELD(rms_backend, hold_stream, 184);
PIN_FIELD(rms_backend, release_hold, 192);
PIN_FIELD(rms_backend, adopt, 200);
PIN_FIELD(rms_backend, rounds_dweight, 208);
PIN_FIELD(rms_backend, takes_channels_first, 216);

PIN_VALUE(RMS_FORWARD, 0);
PIN_VALUE(RMS_BACKWARD, 1);

PIN_SIZE(rms_allocator, 16);
PIN_FIELD(rms_allocator, free, 8);

PIN_SIZE(rms_location, 8);
PIN_FIELD(rms_location, index, 4);

PIN_SIZE(rms_backend_report, 56);
PIN_FIELD(rms_backend_report, name, 8);
PIN_FIELD(rms_backend_report, path, 16);
PIN_FIELD(rms_backend_report, description, 24);
PIN_FIELD(rms_backend_report, problem, 32);
PIN_FIELD(rms_backend_report, priority, 40);
PIN_FIELD(rms_backend_report, memory, 44);
PIN_FIELD(rms_backend_report, device_count, 48);

PIN_SIZE(rms_shape, 72);
PIN_FIELD(rms_shape, dims, 8);

PIN_SIZE(rms_shape_text, 179);

PIN_SIZE(rms_external, 136);
PIN_FIELD(rms_external, location, 4);
PIN_FIELD(rms_external, buffer, 16);
PIN_FIELD(rms_external, dtype, 32);
PIN_FIELD(rms_external, shape, 40);
PIN_FIELD(rms_external, strides, 112);
PIN_FIELD(rms_external, release, 120);
PIN_FIELD(rms_external, owner, 128);

PIN_SIZE(rms_forward_args, 160);
PIN_FIELD(rms_forward_args, normalized_rank, 4);
PIN_FIELD(rms_forward_args, x, 8);
PIN_FIELD(rms_forward_args, weight, 16);
PIN_FIELD(rms_forward_args, y, 24);
PIN_FIELD(rms_forward_args, residual, 32);
PIN_FIELD(rms_forward_args, sum, 40);
PIN_FIELD(rms_forward_args, eps, 48);
PIN_FIELD(rms_forward_args, weight_offset, 56);
PIN_FIELD(rms_forward_args, early_rounding, 64);
PIN_FIELD(rms_forward_args, stream, 72);
PIN_FIELD(rms_forward_args, scratch, 80);
PIN_FIELD(rms_forward_args, scratch_size, 96);
PIN_FIELD(rms_forward_args, gate, 104);
PIN_FIELD(rms_forward_args, gate_order, 112);
PIN_FIELD(rms_forward_args, gate_activation, 116);
PIN_FIELD(rms_forward_args, groups, 120);
PIN_FIELD(rms_forward_args, bias, 128);
PIN_FIELD(rms_forward_args, factor, 136);
PIN_FIELD(rms_forward_args, channel_axis, 144);
PIN_FIELD(rms_forward_args, statistic, 148);
PIN_FIELD(rms_forward_args, activation, 152);
PIN_FIELD(rms_forward_args, exact_sum, 156);

PIN_SIZE(rms_backward_args, 184);
PIN_FIELD(rms_backward_args, normalized_rank, 4);
PIN_FIELD(rms_backward_args, x, 8);
PIN_FIELD(rms_backward_args, weight, 16);
PIN_FIELD(rms_backward_args, dy, 24);
PIN_FIELD(rms_backward_args, dsum, 32);
PIN_FIELD(rms_backward_args, dx, 40);
PIN_FIELD(rms_backward_args, dweight, 48);
PIN_FIELD(rms_backward_args, eps, 56);
PIN_FIELD(rms_backward_args, weight_offset, 64);
PIN_FIELD(rms_backward_args, accumulate, 72);
PIN_FIELD(rms_backward_args, stream, 80);
PIN_FIELD(rms_backward_args, scratch, 88);
PIN_FIELD(rms_backward_args, scratch_size, 104);
PIN_FIELD(rms_backward_args, gate, 112);
PIN_FIELD(rms_backward_args, dgate, 120);
PIN_FIELD(rms_backward_args, gate_order, 128);
PIN_FIELD(rms_backward_args, gate_activation, 132);
PIN_FIELD(rms_backward_args, groups, 136);
PIN_FIELD(rms_backward_args, bias, 144);
PIN_FIELD(rms_backward_args, dbias, 152);
PIN_FIELD(rms_backward_args, factor, 160);
PIN_FIELD(rms_backward_args, channel_axis, 168);
PIN_FIELD(rms_backward_args, statistic, 172);
PIN_FIELD(rms_backward_args, activation, 176);

PIN_SIZE(rms_module_class, 56);
PIN_FIELD(rms_module_class, name, 8);
PIN_FIELD(rms_module_class, forward, 16);
PIN_FIELD(rms_module_class, backward, 24);
PIN_FIELD(rms_module_class, refresh_caches, 32);
PIN_FIELD(rms_module_class, describe, 40);
PIN_FIELD(rms_module_class, destroy, 48);

PIN_SIZE(rms_convention, 64);
PIN_FIELD(rms_convention, weight_offset, 8);
PIN_FIELD(rms_convention, rounding, 16);
PIN_FIELD(rms_convention, output, 20);
PIN_FIELD(rms_convention, gate_order, 24);
PIN_FIELD(rms_convention, gate_activation, 28);
PIN_FIELD(rms_convention, groups, 32);
PIN_FIELD(rms_convention, gating, 40);
PIN_FIELD(rms_convention, statistic, 44);
PIN_FIELD(rms_convention, factor, 48);
PIN_FIELD(rms_convention, activation, 56);
PIN_FIELD(rms_convention, exact_sum, 60);

PIN_VALUE(RMS_GATE_NONE, 0);
PIN_VALUE(RMS_GATE_OPTIONAL, 1);
PIN_VALUE(RMS_GATE_REQUIRED, 2);

PIN_VALUE(RMS_ROUND_ONCE, 0);
PIN_VALUE(RMS_ROUND_TO_INPUT, 1);
PIN_VALUE(RMS_ROUND_TO_WEIGHT, 2);

PIN_VALUE(RMS_OUTPUT_INPUT, 0);
PIN_VALUE(RMS_OUTPUT_WIDER, 1);
PIN_VALUE(RMS_OUTPUT_WEIGHT, 2);

PIN_SIZE(rms_difference, 392);
PIN_FIELD(rms_difference, unequal, 8);
PIN_FIELD(rms_difference, max_ulp, 16);
PIN_FIELD(rms_difference, max_absolute, 24);
PIN_FIELD(rms_difference, bias_ulp, 32);
PIN_FIELD(rms_difference, histogram, 40);
PIN_FIELD(rms_difference, worst_index, 104);
PIN_FIELD(rms_difference, worst_values, 112);
PIN_FIELD(rms_difference, worst_case, 128);
PIN_FIELD(rms_difference, worst_width, 384);

PIN_SIZE(rms_tolerance, 16);
PIN_FIELD(rms_tolerance, absolute, 8);

PIN_SIZE(rms_check_args, 128);
PIN_FIELD(rms_check_args, devices, 8);
PIN_FIELD(rms_check_args, x, 24);
PIN_FIELD(rms_check_args, weight, 32);
PIN_FIELD(rms_check_args, residual, 40);
PIN_FIELD(rms_check_args, dy, 48);
PIN_FIELD(rms_check_args, normalized_rank, 56);
PIN_FIELD(rms_check_args, eps, 64);
PIN_FIELD(rms_check_args, weight_offset, 72);
PIN_FIELD(rms_check_args, early_rounding, 80);
PIN_FIELD(rms_check_args, y_dtype, 84);
PIN_FIELD(rms_check_args, sum_dtype, 88);
PIN_FIELD(rms_check_args, call, 96);
PIN_FIELD(rms_check_args, reader, 104);
PIN_FIELD(rms_check_args, user, 112);
PIN_FIELD(rms_check_args, maps, 120);

PIN_SIZE(rms_error_map, 8208);
PIN_FIELD(rms_error_map, columns, 8);
PIN_FIELD(rms_error_map, ulp, 16);

PIN_SIZE(rms_explain_args, 40);
PIN_FIELD(rms_explain_args, call, 8);
PIN_FIELD(rms_explain_args, reader, 16);
PIN_FIELD(rms_explain_args, user, 24);
PIN_FIELD(rms_explain_args, maps, 32);

PIN_SIZE(rms_explanation, 4208);
PIN_FIELD(rms_explanation, reproduced, 1);
PIN_FIELD(rms_explanation, options, 8);
PIN_FIELD(rms_explanation, dtypes, 200);
PIN_FIELD(rms_explanation, wrong, 296);
PIN_FIELD(rms_explanation, cause, 488);
PIN_FIELD(rms_explanation, evidence, 2536);
PIN_FIELD(rms_explanation, advice, 3560);
PIN_FIELD(rms_explanation, inconclusive, 4072);
PIN_FIELD(rms_explanation, code_count, 4076);
PIN_FIELD(rms_explanation, codes, 4080);

PIN_SIZE(rms_check_output, 1200);
PIN_FIELD(rms_check_output, between, 8);
PIN_FIELD(rms_check_output, from_reference, 400);
PIN_FIELD(rms_check_output, out_of_bounds, 1184);

PIN_SIZE(rms_check_report, 10264);
PIN_FIELD(rms_check_report, same_bits_promised, 1);
PIN_FIELD(rms_check_report, cases, 4);
PIN_FIELD(rms_check_report, unsupported, 8);
PIN_FIELD(rms_check_report, refused, 12);
PIN_FIELD(rms_check_report, outputs, 16);
PIN_FIELD(rms_check_report, inconclusive, 9616);
PIN_FIELD(rms_check_report, doubt, 9617);
PIN_FIELD(rms_check_report, forward_only, 10129);
PIN_FIELD(rms_check_report, scaled_ulp, 10136);

PIN_SIZE(rms_finding, 1680);
PIN_FIELD(rms_finding, cases, 8);
PIN_FIELD(rms_finding, case_number, 12);
PIN_FIELD(rms_finding, case_text, 16);
PIN_FIELD(rms_finding, inputs, 272);
PIN_FIELD(rms_finding, detail, 528);
PIN_FIELD(rms_finding, shared, 1168);

PIN_SIZE(rms_finding_cause, 640);
PIN_FIELD(rms_finding_cause, code_count, 508);
PIN_FIELD(rms_finding_cause, codes, 512);

PIN_SIZE(rms_conform_report, 28928);
PIN_FIELD(rms_conform_report, total, 4);
PIN_FIELD(rms_conform_report, passed, 8);
PIN_FIELD(rms_conform_report, failed, 12);
PIN_FIELD(rms_conform_report, unsupported, 16);
PIN_FIELD(rms_conform_report, case_number, 20);
PIN_FIELD(rms_conform_report, case_text, 24);
PIN_FIELD(rms_conform_report, fingerprint, 280);
PIN_FIELD(rms_conform_report, finding_count, 288);
PIN_FIELD(rms_conform_report, findings, 296);
PIN_FIELD(rms_conform_report, failed_example_count, 20456);
PIN_FIELD(rms_conform_report, failed_examples, 20464);
PIN_FIELD(rms_conform_report, feature_fingerprints, 20720);
PIN_FIELD(rms_conform_report, refused, 21232);
PIN_FIELD(rms_conform_report, devices, 21236);
PIN_FIELD(rms_conform_report, streams_untested, 21240);
PIN_FIELD(rms_conform_report, causes, 21248);

PIN_SIZE(rms_conform_args, 40);
PIN_FIELD(rms_conform_args, case_number, 4);
PIN_FIELD(rms_conform_args, device, 8);
PIN_FIELD(rms_conform_args, quick, 16);
PIN_FIELD(rms_conform_args, every_device, 17);
PIN_FIELD(rms_conform_args, starting, 24);
PIN_FIELD(rms_conform_args, user, 32);

PIN_VALUE(RMS_CHECK_Y, 0);
PIN_VALUE(RMS_CHECK_SUM, 1);
PIN_VALUE(RMS_CHECK_DX, 2);
PIN_VALUE(RMS_CHECK_DWEIGHT, 3);
PIN_VALUE(RMS_CHECK_DGATE, 4);

PIN_SIZE(rms_file_entry, 96);
PIN_FIELD(rms_file_entry, problem, 8);
PIN_FIELD(rms_file_entry, dtype, 16);
PIN_FIELD(rms_file_entry, shape, 24);

PIN_SIZE(rms_layer, 176);
PIN_FIELD(rms_layer, path, 8);
PIN_FIELD(rms_layer, problem, 16);
PIN_FIELD(rms_layer, unknown, 24);
PIN_FIELD(rms_layer, dtype, 32);
PIN_FIELD(rms_layer, shape, 40);
PIN_FIELD(rms_layer, convention, 112);

PIN_SIZE(rms_args, 520);
PIN_FIELD(rms_args, direction, 4);
PIN_FIELD(rms_args, tensors, 8);
PIN_FIELD(rms_args, dtypes, 200);
PIN_FIELD(rms_args, options, 296);
PIN_FIELD(rms_args, stream, 488);
PIN_FIELD(rms_args, scratch, 496);
PIN_FIELD(rms_args, scratch_size, 512);

PIN_VALUE(RMS_X, 1);
PIN_VALUE(RMS_WEIGHT, 2);
PIN_VALUE(RMS_RESIDUAL, 3);
PIN_VALUE(RMS_DY, 4);
PIN_VALUE(RMS_DSUM, 5);
PIN_VALUE(RMS_Y, 6);
PIN_VALUE(RMS_SUM, 7);
PIN_VALUE(RMS_DX, 8);
PIN_VALUE(RMS_DWEIGHT, 9);
PIN_VALUE(RMS_GATE, 10);
PIN_VALUE(RMS_DGATE, 11);
PIN_VALUE(RMS_BIAS, 12);
PIN_VALUE(RMS_DBIAS, 13);

PIN_VALUE(RMS_EPS, 0);
PIN_VALUE(RMS_AXIS, 1);
PIN_VALUE(RMS_WEIGHT_OFFSET, 2);
PIN_VALUE(RMS_EARLY_ROUNDING, 3);
PIN_VALUE(RMS_ACCUMULATE, 4);
PIN_VALUE(RMS_GATE_ORDER, 5);
PIN_VALUE(RMS_GATE_ACTIVATION, 6);
PIN_VALUE(RMS_GROUPS, 7);
PIN_VALUE(RMS_CHANNEL_AXIS, 8);
PIN_VALUE(RMS_STATISTIC, 9);
PIN_VALUE(RMS_FACTOR, 10);
PIN_VALUE(RMS_ACTIVATION, 11);
PIN_VALUE(RMS_EXACT_SUM, 12);

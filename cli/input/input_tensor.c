#include "cli/input/input_tensor.h"

#include <rmsnorm/runtime.h>

#include "common/scoped.h"
#include "common/shapes.h"
#include "common/status.h"

static const int64_t zero_strides[RMS_MAX_RANK] = {0};

rms_status make_outline(rms_device *device, rms_dtype dtype, rms_shape shape,
                        rms_tensor **outline) {
    SCOPED(rms_tensor) *element = NULL;
    TRY(rms_tensor_empty(device, dtype, RMS_SHAPE(1), &element));
    return rms_tensor_view(element, shape, zero_strides, 0, outline);
}

rms_status suggest_conversion(rms_status status) {
    if (status != RMS_ERROR_UNSUPPORTED) return status;
    return FAIL(status, "%s; --input-dtype and --weight-dtype convert", rms_last_error());
}

/* For a tensor that is missing or cannot be loaded. Loading it gives the file library's message,
 * and this adds how to mend the command line. */
static rms_status refuse_unusable(const input_file *source, const char *name, rms_device *device,
                                  rms_dtype dtype, input_tensor *input) {
    const rms_status status = rms_file_load(input->file, name, device, dtype, &input->whole);
    if (input->entry && source->may_be_bf16)
        return FAIL(status, "%s; or, if those are its bits, give --raw-dtype bf16",
                    rms_last_error());
    if (status == RMS_ERROR_ARGUMENT) return FAIL(status, "%s, as in FILE:NAME", rms_last_error());
    return status;
}

static bool is_usable(const rms_file_entry *entry) { return entry && !entry->problem; }

rms_status input_tensor_find(const input_file *source, const char *name, rms_device *device,
                             rms_dtype dtype, input_tensor *input) {
    const rms_file *file = source->file;
    const bool means_only_tensor = !name && rms_file_count(file) == 1;
    const rms_file_entry *entry =
        means_only_tensor ? rms_file_at(file, 0) : rms_file_find(file, name);
    input->file = file;
    input->entry = entry;
    if (!is_usable(entry)) return refuse_unusable(source, name, device, dtype, input);
    return make_outline(device, dtype ? dtype : entry->dtype, entry->shape, &input->outline);
}

rms_status input_tensor_open(const char *argument, const command_line *line, shape_knowledge shape,
                             rms_device *device, rms_dtype dtype, input_tensor *input) {
    input_file source = {0};
    rms_status status = input_file_open(argument, line, shape, &source);
    input->owned_file = source.file;
    TRY(status);

    status = input_tensor_find(&source, source.tensor_name, device, dtype, input);
    if (status == RMS_OK || !is_usable(input->entry)) return status;
    /* The file is fine, so the device refused the tensor, and its message names no file. */
    rms_set_error(status, "%s: %s", argument, rms_last_error());
    return dtype ? status : suggest_conversion(status);
}

void input_tensor_close(input_tensor *input) {
    rms_tensor_release(input->outline);
    rms_tensor_release(input->whole);
    rms_file_release(input->owned_file);
}

rms_status input_tensor_adopt_shape(input_tensor *input, rms_shape shape) {
    if (!same_rows(rms_tensor_shape(input->outline), shape)) return RMS_OK;
    SCOPED(rms_tensor) *old_outline = input->outline;
    input->outline = NULL;
    return rms_tensor_view(old_outline, shape, zero_strides, 0, &input->outline);
}

static rms_status read_from_file(const input_tensor *input, int64_t first, rms_shape shape,
                                 rms_tensor **tensor) {
    SCOPED(rms_tensor) *values = NULL;
    TRY(rms_tensor_empty(rms_tensor_device(input->outline), rms_tensor_dtype(input->outline), shape,
                         &values));
    TRY(rms_file_read(input->file, input->entry, first, values));
    *tensor = rms_tensor_retain(values);
    return RMS_OK;
}

rms_status input_tensor_hold(input_tensor *input) {
    if (input->whole) return RMS_OK;
    SCOPED(rms_tensor) *in_stored_shape = NULL;
    TRY(read_from_file(input, 0, input->entry->shape, &in_stored_shape));
    return rms_tensor_view(in_stored_shape, rms_tensor_shape(input->outline), NULL, 0,
                           &input->whole);
}

rms_status input_tensor_read(input_tensor *inputs, const rms_tensor *outline, int64_t first,
                             rms_shape shape, rms_tensor **piece) {
    input_tensor *input = inputs;
    while (input->outline != outline) input++;
    if (!input->whole) {
        const rms_status status = read_from_file(input, first, shape, piece);
        if (status != RMS_ERROR_UNSUPPORTED) return status;
        TRY(input_tensor_hold(input)); /* It is in Fortran order, which cannot be read in parts. */
    }
    return rms_tensor_view(input->whole, shape, NULL, first, piece);
}

static rms_status read_runs(const input_tensor *input, tensor_box box, rms_tensor **buffer,
                            rms_tensor **tensor) {
    const rms_shape whole = rms_tensor_shape(input->outline);
    const int64_t count = box_count(box), run = box_run_length(box, whole);
    SCOPED(rms_tensor) *values = NULL;
    TRY(box_allocate(rms_tensor_device(input->outline), rms_tensor_dtype(input->outline), box,
                     buffer, &values));
    for (int64_t done = 0; done < count; done += run) {
        SCOPED(rms_tensor) *target = NULL;
        TRY(rms_tensor_view(values, RMS_SHAPE(run), NULL, done, &target));
        TRY(rms_file_read(input->file, input->entry, box_index_in_whole(box, whole, done), target));
    }
    *tensor = rms_tensor_retain(values);
    return RMS_OK;
}

rms_status input_tensor_read_box(input_tensor *input, tensor_box box, rms_tensor **buffer,
                                 rms_tensor **piece) {
    if (!input->whole) {
        const rms_status status = read_runs(input, box, buffer, piece);
        if (status != RMS_ERROR_UNSUPPORTED) return status;
        /* It is in Fortran order, as above. */
        rms_tensor_release(*buffer);
        *buffer = NULL;
        TRY(input_tensor_hold(input));
    }
    return box_view(input->whole, box, piece);
}

#include "cli/run/result_file.h"

#include <rmsnorm/io.h>

#include "cli/options/names.h"
#include "cli/report/progress.h"
#include "cli/run/spill.h"
#include "cli/run/walk.h"
#include "common/call.h"
#include "common/scoped.h"
#include "common/status.h"

/* The gradient of a weight or a bias has the shape that this has in its file, even if the call
 * took it without some dimensions of size 1. */
static rms_shape saved_shape(const input_call *call, rms_role output) {
    if (is_reduced(output)) return call->operands[rms_roles[output].like].entry->shape;
    return input_call_shape_of(call, output);
}

rms_status result_file_open(const char *path, const input_call *call, rms_direction direction,
                            result_file *file) {
    file->path = path;
    TRY(rms_dict_new(&file->outlines));
    rms_device *device = rms_tensor_device(call->args.tensors[RMS_X]);
    EACH_OUTPUT (r) {
        if (!input_call_yields(call, direction, r)) continue;
        SCOPED(rms_tensor) *outline = NULL;
        TRY(make_outline(device, call->args.dtypes[r], saved_shape(call, r), &outline));
        TRY(rms_dict_add(file->outlines, saved_name(r), outline));
        file->tensors[r].outline = rms_dict_find(file->outlines, saved_name(r));
    }
    return rms_file_check_save(path, file->outlines);
}

void result_file_close(result_file *file) {
    EACH_OUTPUT (r) {
        rms_tensor_release(file->tensors[r].next);
        rms_tensor_release(file->tensors[r].buffer);
        if (file->tensors[r].spill) (void)fclose(file->tensors[r].spill);
    }
    rms_dict_release(file->outlines);
}

/* --- Taking boxes --- */

static bool is_next_in_order(const result_tensor *tensor, rms_shape whole, tensor_box box) {
    return !tensor->spill && box_run_length(box, whole) == box_count(box) &&
           box_index_in_whole(box, whole, 0) == tensor->saved;
}

rms_status result_file_put(result_file *file, rms_role output, rms_shape whole, tensor_box box,
                           const rms_tensor *values) {
    result_tensor *tensor = &file->tensors[output];
    const int64_t count = box_count(box);
    if (count == 0) return RMS_OK;
    tensor->received += count;
    if (!is_reduced(output)) progress_advance(tensor->received, rms_tensor_count(tensor->outline));

    if (is_next_in_order(tensor, whole, box)) {
        tensor->saved += count;
        return box_view(values, whole_box(box.shape), &tensor->next);
    }
    if (!tensor->spill) TRY(spill_open(file->path, &tensor->spill));
    return spill_write(tensor->spill, whole, box, values);
}

/* --- Feeding the file library --- */

typedef struct writing {
    result_file *file;
    result_step step;
    void *user;
    bool is_computed;
} writing;

static bool has_received_all(const result_file *file) {
    EACH_OUTPUT (r) {
        const result_tensor *tensor = &file->tensors[r];
        if (tensor->outline && tensor->received < rms_tensor_count(tensor->outline)) return false;
    }
    return true;
}

static bool has_next(const result_file *file) {
    EACH_OUTPUT (r) {
        if (file->tensors[r].next) return true;
    }
    return false;
}

static rms_status take_next_from_spill(result_tensor *tensor) {
    const int64_t total = rms_tensor_count(tensor->outline), left = total - tensor->saved;
    if (left == 0) return RMS_OK;
    progress_advance(tensor->saved, total);
    const int64_t count = left < PIECE_ELEMENTS ? left : PIECE_ELEMENTS;
    TRY(box_allocate(rms_tensor_device(tensor->outline), rms_tensor_dtype(tensor->outline),
                     whole_box(RMS_SHAPE(count)), &tensor->buffer, &tensor->next));
    TRY(spill_read(tensor->spill, tensor->saved, tensor->next));
    tensor->saved += count;
    return RMS_OK;
}

/* The file library drives the work: it calls this whenever it wants more to write. */
static rms_status give_next_pieces(void *user, const rms_tensor **pieces) {
    writing *job = user;
    result_file *file = job->file;
    EACH_OUTPUT (r) {
        rms_tensor_release(file->tensors[r].next);
        file->tensors[r].next = NULL;
    }
    while (!job->is_computed && !has_next(file)) {
        TRY(job->step(job->user));
        job->is_computed = has_received_all(file);
        if (job->is_computed) progress_stage("writing %s", file->path);
    }

    int count = 0;
    EACH_OUTPUT (r) {
        result_tensor *tensor = &file->tensors[r];
        if (job->is_computed && tensor->spill) TRY(take_next_from_spill(tensor));
        if (tensor->outline) pieces[count++] = tensor->next;
    }
    return RMS_OK;
}

rms_status result_file_write(result_file *file, result_step step, void *user) {
    writing job = {.file = file, .step = step, .user = user};
    return rms_file_save_pieces(file->path, file->outlines, give_next_pieces, &job);
}

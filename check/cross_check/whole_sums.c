#include "check/cross_check/whole_sums.h"

#include "check/cases/inputs.h"
#include "check/cases/role_tensors.h"
#include "check/trial/placement.h"
#include "common/scoped.h"
#include "common/status.h"

/* The call on one side. Each of its tensors has its axes in the order of the sweep's walk. */
typedef struct whole_call {
    const call_sweep *sweep;
    rms_device *device;
    rms_device *first_side; /* Its forward stores the sum that both sides take for x. */
    case_spec spec;
    placement guarded[RMS_ROLES]; /* Only the broadcast operands are placed between guards. */
    role_tensors tensors;
} whole_call;

static void release_whole_call(whole_call *whole) {
    release_role_tensors(&whole->tensors);
    EACH_ROLE (role) release_placement(&whole->guarded[role]);
}

static case_spec with_only(case_spec spec, rms_role kept) {
    EACH_ROLE (role) {
        if (role != kept) spec.operands[role].dtype = RMS_DTYPE_NONE;
    }
    return spec;
}

case_spec with_only_reduced_outputs(case_spec backward) {
    EACH_OUTPUT (role) {
        if (!is_reduced(role)) backward = without_operand(backward, role);
    }
    EACH_ROLE (role) {
        const rms_role needed = rms_roles[role].needs;
        if (needed && !has_operand(&backward, needed)) backward = without_operand(backward, role);
    }
    return backward;
}

/* --- Inputs of x's shape --- */

/* Writes one piece of an input into its tensor. That gets the values that the sweep's piece had,
 * whether those were read, drawn, or stored by the first side's forward. */
static rms_status write_piece(const whole_call *whole, const case_spec *piece, rms_role role) {
    SCOPED(host_arrays) inputs = {0};
    if (is_stored_sum(whole->sweep, role))
        TRY(compute_stored_sum(whole->sweep, whole->first_side, piece->first_row, &inputs));
    TRY(read_inputs(whole->sweep, piece, &inputs));
    TRY(draw_inputs(piece, &inputs));
    const int64_t elements = shape_of(piece, role).elements;
    SCOPED(rms_tensor) *rows = NULL;
    TRY(rms_tensor_view(whole->tensors.of[role], RMS_SHAPE(elements), NULL,
                        piece->first_row * piece->width, &rows));
    return rms_tensor_write(rows, inputs.of[role], dtype_of(piece, role), elements, NULL);
}

static rms_status copy_input(whole_call *whole, rms_role role) {
    const case_spec only_this = with_only(whole->spec, role);
    TRY(rms_tensor_empty(whole->device, dtype_of(&only_this, role),
                         walked_shape(&whole->sweep->walk, role), &whole->tensors.of[role]));
    for (int64_t row = 0; row < row_count(&only_this);) {
        const case_spec piece = piece_at(whole->sweep, &only_this, row);
        TRY(write_piece(whole, &piece, role));
        row += row_count(&piece);
    }
    return RMS_OK;
}

static void release_owner(void *tensor) { rms_tensor_release(tensor); }

/* Makes a tensor over the caller's own memory, or over all that the reader gives. */
static rms_status borrow_input(whole_call *whole, rms_role role) {
    const call_sweep *sweep = whole->sweep;
    const rms_tensor *tensor = sweep->call->tensors[role];
    SCOPED(rms_tensor) *fetched = NULL;
    if (sweep->source.reader) {
        TRY(fetch_piece(sweep->source, tensor, 0, rms_tensor_shape(tensor), &fetched));
        tensor = fetched;
    }
    int64_t strides[RMS_MAX_RANK];
    walked_strides(&sweep->walk, tensor, strides);
    const rms_external memory = {.size = sizeof memory,
                                 .location = rms_device_location(whole->device),
                                 .buffer = rms_tensor_buffer(tensor),
                                 .dtype = rms_tensor_dtype(tensor),
                                 .shape = walked_shape(&sweep->walk, role),
                                 .strides = strides,
                                 .release = release_owner,
                                 .owner = fetched};
    TRY(rms_tensor_wrap(whole->device, &memory, &whole->tensors.of[role]));
    fetched = NULL; /* The new tensor owns it now. */
    return RMS_OK;
}

static bool shares_memory(const rms_device *one, const rms_device *other) {
    return one == other || (rms_device_location(one).memory == RMS_MEMORY_HOST &&
                            rms_device_location(other).memory == RMS_MEMORY_HOST);
}

static bool can_borrow(const whole_call *whole, rms_role role) {
    const rms_tensor *tensor = whole->sweep->call->tensors[role];
    return tensor && !is_stored_sum(whole->sweep, role) &&
           shares_memory(rms_tensor_device(tensor), whole->device);
}

/* --- The call --- */

static rms_status place_broadcast_operand(whole_call *whole, rms_role role) {
    const case_spec only_this = with_only(whole->spec, role);
    SCOPED(host_arrays) inputs = {0};
    TRY(read_inputs(whole->sweep, &only_this, &inputs));
    TRY(place_operand(whole->device, &only_this, role, inputs.of[role], &whole->guarded[role]));
    return rms_tensor_view(whole->guarded[role].tensor, walked_shape(&whole->sweep->walk, role),
                           NULL, 0, &whole->tensors.of[role]);
}

static rms_status run_whole_call(whole_call *whole, host_arrays *outputs, backend_fault *fault) {
    const case_spec *spec = &whole->spec;
    norm_call call = call_of_case(spec);
    call.options.normalized_rank = whole->sweep->walk.shape.normalized_rank;
    EACH_CASE_OPERAND (role, spec) {
        if (is_broadcast(role)) {
            TRY(place_broadcast_operand(whole, role));
        } else {
            TRY(can_borrow(whole, role) ? borrow_input(whole, role) : copy_input(whole, role));
        }
        call.tensors[role] = whole->tensors.of[role];
    }
    TRY(rms_call_run(&call));
    TRY(rms_device_synchronize(whole->device, NULL));
    EACH_CASE_OPERAND (role, spec) {
        if (is_reduced(role)) {
            TRY(allocate_array(spec, role, outputs));
            TRY(read_back(&whole->guarded[role], outputs->of[role], fault));
        } else if (is_broadcast(role)) {
            TRY(check_unchanged(&whole->guarded[role], fault));
        }
    }
    return RMS_OK;
}

rms_status compute_whole_sums(const call_sweep *sweep, rms_device *const devices[SIDES],
                              host_arrays outputs[SIDES]) {
    for (int side = 0; side < SIDES; side++) {
        SCOPED(whole_call)
        whole = {.sweep = sweep,
                 .device = devices[side],
                 .first_side = devices[0],
                 .spec = with_only_reduced_outputs(sweep->backward)};
        backend_fault fault = {0};
        const rms_status status = run_whole_call(&whole, &outputs[side], &fault);
        TRY(side_status(devices[side], &sweep->backward, status, &fault));
    }
    return RMS_OK;
}

#include "check/cross_check/given_tensors.h"

#include "check/cases/inputs.h"
#include "check/cases/role_tensors.h"
#include "check/trial/placement.h"
#include "common/scoped.h"
#include "common/shapes.h"
#include "common/status.h"

typedef struct given_call {
    check_tally *tally;
    tensor_source source;
    norm_call call; /* This has been resolved. */
    case_spec forward, backward;
    int64_t rows, rows_per_piece;
} given_call;

/* The part of the call that one direction takes, with all of its rows along one axis. */
static case_spec case_of_call(const norm_call *call, const call_shape *shape,
                              rms_direction direction) {
    case_spec spec = empty_case(direction, shape->rows, shape->width);
    EACH_ROLE (role) {
        if (takes_role(direction, role)) spec.operands[role].dtype = call->dtypes[role];
    }
    spec.options = call->options;
    EACH_OPTION (option) {
        if (!takes_option(direction, option)) set_option_value(&spec.options, option, 0);
    }
    spec.options.normalized_rank = 0;
    spec.options.accumulate = false;
    if (direction == RMS_FORWARD) return spec;

    /* Backward takes the stored residual sum as its x. A dy that we draw has y's dtype. */
    if (call->dtypes[RMS_SUM]) spec.operands[RMS_X].dtype = call->dtypes[RMS_SUM];
    if (!call->dtypes[RMS_DY]) spec.operands[RMS_DY].dtype = call->dtypes[RMS_Y];
    return spec;
}

/* --- In pieces --- */

static bool is_one_piece(const given_call *given) { return given->rows <= given->rows_per_piece; }

static case_spec piece_at(const given_call *given, const case_spec *whole, int64_t first_row) {
    if (is_one_piece(given)) return *whole;
    const int64_t rows_left = given->rows - first_row;
    const int64_t rows = rows_left < given->rows_per_piece ? rows_left : given->rows_per_piece;
    return piece_of_case(*whole, first_row, rows);
}

/* Reads the part of an input that belongs to this piece. A reader supplies only inputs of x's
 * shape. */
static rms_status read_input(const given_call *given, const case_spec *piece, rms_role role,
                             host_arrays *inputs) {
    const operand_shape shape = shape_of(piece, role);
    const tensor_source source = is_broadcast(role) ? (tensor_source){0} : given->source;
    TRY(allocate_array(piece, role, inputs));
    return read_elements(source, given->call.tensors[role], shape.first_row * piece->width,
                         shape.elements, inputs->of[role]);
}

/* Reads each input of the piece that the caller gave, and that `inputs` still lacks. */
static rms_status read_inputs(const given_call *given, const case_spec *piece,
                              host_arrays *inputs) {
    EACH_CASE_OPERAND (role, piece) {
        if (!rms_roles[role].is_output && given->call.tensors[role] && !inputs->of[role])
            TRY(read_input(given, piece, role, inputs));
    }
    return RMS_OK;
}

/* Both sides' backward gets the sum from the first side, so that they have the same inputs. */
static rms_status tally_forward(const given_call *given, int64_t first_row, host_arrays *inputs) {
    const case_spec piece = piece_at(given, &given->forward, first_row);
    SCOPED(both_results) results = {0};
    TRY(read_inputs(given, &piece, inputs));
    TRY(tally_case(given->tally, &piece, inputs, &results));
    use_sum_as_x(inputs, &results.outputs[0]);
    return RMS_OK;
}

static rms_status tally_piece(const given_call *given, int64_t first_row,
                              both_results *of_backward) {
    SCOPED(host_arrays) inputs = {0};
    TRY(tally_forward(given, first_row, &inputs));
    const case_spec piece = piece_at(given, &given->backward, first_row);
    TRY(read_inputs(given, &piece, &inputs));
    TRY(tally_case(given->tally, &piece, &inputs, of_backward));
    /* The next piece needs only `expected`, in which the oracle sums the reduced outputs. */
    for (int side = 0; side < SIDES; side++) release_host_arrays(&of_backward->outputs[side]);
    return RMS_OK;
}

/* --- Whole inputs on a device, for the one call that computes the reduced outputs --- */

static case_spec with_only(case_spec spec, rms_role kept) {
    EACH_ROLE (role) {
        if (role != kept) spec.operands[role].dtype = RMS_DTYPE_NONE;
    }
    return spec;
}

static bool is_stored_sum(const given_call *given, rms_role role) {
    return role == RMS_X && has_operand(&given->forward, RMS_SUM);
}

/* Writes one piece of an input of backward into `whole`. It gets the values that tally_piece had,
 * whether those were read, drawn, or stored by the first side's forward. */
static rms_status write_piece(const given_call *given, rms_role role, int64_t first_row,
                              rms_tensor *whole) {
    const case_spec origin =
        is_stored_sum(given, role) ? given->forward : with_only(given->backward, role);
    const case_spec piece = piece_at(given, &origin, first_row);
    SCOPED(host_arrays) inputs = {0};
    TRY(read_inputs(given, &piece, &inputs));
    TRY(draw_inputs(&piece, &inputs));
    if (is_stored_sum(given, role)) {
        SCOPED(host_arrays) outputs = {0};
        TRY(run_side(given->tally->devices[0], &piece, &inputs, &outputs));
        use_sum_as_x(&inputs, &outputs);
    }
    const int64_t elements = shape_of(&piece, role).elements;
    SCOPED(rms_tensor) *rows = NULL;
    TRY(rms_tensor_view(whole, RMS_SHAPE(elements), NULL, first_row * piece.width, &rows));
    return rms_tensor_write(rows, inputs.of[role], rms_tensor_dtype(whole), elements, NULL);
}

static bool shares_memory(const rms_device *one, const rms_device *other) {
    return one == other || (rms_device_location(one).memory == RMS_MEMORY_HOST &&
                            rms_device_location(other).memory == RMS_MEMORY_HOST);
}

static void release_owner(void *tensor) { rms_tensor_release(tensor); }

/* Makes a tensor of `device` over the caller's own memory, or over all that the reader gives. */
static rms_status borrow_input(tensor_source source, const rms_tensor *tensor, rms_device *device,
                               rms_tensor **borrowed) {
    const rms_shape shape = rms_tensor_shape(tensor);
    SCOPED(rms_tensor) *fetched = NULL;
    if (source.reader) {
        TRY(fetch_piece(source, tensor, 0, shape, &fetched));
        tensor = fetched;
    }
    const rms_external memory = {.size = sizeof memory,
                                 .location = rms_device_location(device),
                                 .buffer = rms_tensor_buffer(tensor),
                                 .dtype = rms_tensor_dtype(tensor),
                                 .shape = shape,
                                 .strides = rms_tensor_strides(tensor),
                                 .release = release_owner,
                                 .owner = fetched};
    TRY(rms_tensor_wrap(device, &memory, borrowed));
    fetched = NULL; /* The new tensor owns it now. */
    return RMS_OK;
}

/* Gives all of an input of backward on a device. Release it whether or not this succeeds. */
static rms_status whole_input(const given_call *given, rms_role role, rms_device *device,
                              rms_tensor **whole) {
    const rms_tensor *tensor = given->call.tensors[role];
    if (tensor && !is_stored_sum(given, role) && shares_memory(rms_tensor_device(tensor), device))
        return borrow_input(given->source, tensor, device, whole);
    const rms_shape shape_of_x = rms_tensor_shape(given->call.tensors[RMS_X]);
    TRY(rms_tensor_empty(device, dtype_of(&given->backward, role), shape_of_x, whole));
    for (int64_t row = 0; row < given->rows; row += given->rows_per_piece)
        TRY(write_piece(given, role, row, *whole));
    return RMS_OK;
}

/* --- Reduced outputs --- */

/* Backward without the outputs that have x's shape, and without the inputs that only those need. */
static case_spec with_only_reduced_outputs(case_spec spec) {
    EACH_OUTPUT (role) {
        if (!is_reduced(role)) spec = without_operand(spec, role);
    }
    EACH_ROLE (role) {
        const rms_role needed = rms_roles[role].needs;
        if (needed && !has_operand(&spec, needed)) spec = without_operand(spec, role);
    }
    return spec;
}

/* The broadcast operands are small enough to be placed between guards. The others are not. */
typedef struct whole_operands {
    placement guarded[RMS_ROLES];
    role_tensors unguarded;
} whole_operands;

static void release_whole_operands(whole_operands *operands) {
    EACH_ROLE (role) release_placement(&operands->guarded[role]);
    release_role_tensors(&operands->unguarded);
}

static rms_status run_on_all_rows(const given_call *given, rms_device *device, host_arrays *outputs,
                                  backend_fault *fault) {
    const case_spec spec = with_only_reduced_outputs(given->backward);
    norm_call call = call_of_case(&spec);
    call.options.normalized_rank = given->call.options.normalized_rank;
    SCOPED(host_arrays) inputs = {0};
    SCOPED(whole_operands) operands = {0};
    EACH_CASE_OPERAND (role, &spec) {
        if (is_broadcast(role)) {
            if (!is_reduced(role)) TRY(read_input(given, &spec, role, &inputs));
            TRY(place_operand(device, &spec, role, inputs.of[role], &operands.guarded[role]));
            call.tensors[role] = operands.guarded[role].tensor;
        } else {
            TRY(whole_input(given, role, device, &operands.unguarded.of[role]));
            call.tensors[role] = operands.unguarded.of[role];
        }
    }
    TRY(rms_call_run(&call));
    TRY(rms_device_synchronize(device, NULL));
    EACH_CASE_OPERAND (role, &spec) {
        if (is_reduced(role)) {
            TRY(allocate_array(&spec, role, outputs));
            TRY(read_back(&operands.guarded[role], outputs->of[role], fault));
        } else if (is_broadcast(role)) {
            TRY(check_unchanged(&operands.guarded[role], fault));
        }
    }
    return RMS_OK;
}

static bool has_reduced_output(const case_spec *spec) {
    EACH_CASE_OUTPUT (role, spec) {
        if (is_reduced(role)) return true;
    }
    return false;
}

/* `results` has what the oracle expects after the last piece, and gets each side's outputs. */
static rms_status tally_reduced_outputs(const given_call *given, both_results *results) {
    for (int side = 0; side < SIDES; side++) {
        rms_device *device = given->tally->devices[side];
        backend_fault fault = {0};
        const rms_status status = run_on_all_rows(given, device, &results->outputs[side], &fault);
        TRY(side_status(device, &given->backward, status, &fault));
    }
    EACH_CASE_OUTPUT (role, &given->backward) {
        if (is_reduced(role)) tally_output(given->tally, &given->backward, role, results);
    }
    return RMS_OK;
}

rms_status tally_given_tensors(check_tally *tally, norm_call call, tensor_source source) {
    call_shape shape;
    TRY(rms_call_resolve(&call, &shape));
    if (shape.rows == 0) {
        return FAIL(RMS_ERROR_ARGUMENT,
                    "x has shape %s, so there is nothing to compare; give it at least one row",
                    SHAPE_TEXT(rms_tensor_shape(call.tensors[RMS_X])));
    }
    TRY(check_row_width(shape.width));
    const given_call given = {.tally = tally,
                              .source = source,
                              .call = call,
                              .forward = case_of_call(&call, &shape, RMS_FORWARD),
                              .backward = case_of_call(&call, &shape, RMS_BACKWARD),
                              .rows = shape.rows,
                              .rows_per_piece = (PIECE_ELEMENTS + shape.width - 1) / shape.width};

    SCOPED(both_results) of_backward = {0};
    for (int64_t row = 0; row < given.rows; row += given.rows_per_piece)
        TRY(tally_piece(&given, row, &of_backward));
    if (!is_one_piece(&given) && has_reduced_output(&given.backward))
        TRY(tally_reduced_outputs(&given, &of_backward));
    tally->report.cases = 2; /* These are forward and backward. */
    return RMS_OK;
}

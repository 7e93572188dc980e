#include "cli/run/pipeline.h"

#include "cli/report/exit_status.h"
#include "cli/report/progress.h"
#include "common/call.h"
#include "common/status.h"

void pipeline_parse(pipeline *job, const invocation *call) {
    job->line = parse_command_line(call, NULL);
    job->line.call.files[RMS_X] = job->line.arguments[0];
}

rms_status pipeline_open(pipeline *job) {
    TRY(rms_device_open(job->line.backend, &job->device));
    TRY(input_call_open(&job->line, job->device, &job->call));
    return result_file_open(job->line.output_path, &job->call, job->direction, &job->results);
}

rms_status pipeline_put(pipeline *job, const call_piece *piece) {
    EACH_OUTPUT (r) {
        if (!takes_role(job->direction, r) || !piece->args.tensors[r]) continue;
        TRY(result_file_put(&job->results, r, input_call_shape_of(&job->call, r),
                            piece_box(piece, r), piece->args.tensors[r]));
    }
    return RMS_OK;
}

int pipeline_finish(pipeline *job, rms_status status) {
    progress_clear();
    const int exit_status = status == RMS_OK ? EXIT_OK : report_last_error();
    result_file_close(&job->results);
    input_call_close(&job->call);
    rms_device_release(job->device);
    return exit_status;
}

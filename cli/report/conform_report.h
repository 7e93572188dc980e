/* The report of `rmsnorm conform`, as text or as JSON. Each failure in it comes with a shell
 * command that runs its case again. */
#ifndef CLI_REPORT_CONFORM_REPORT_H
#define CLI_REPORT_CONFORM_REPORT_H

#include <jansson.h>

#include "cli/run/supervisor.h"

void print_conform_report(const conform_request *request, const conform_outcome *outcome);

json_t *conform_report_json(const conform_request *request, const conform_outcome *outcome);

#endif

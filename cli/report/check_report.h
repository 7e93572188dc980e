/* The report of `rmsnorm check`: as a short table, in detail, as JSON, and as a picture. */
#ifndef CLI_REPORT_CHECK_REPORT_H
#define CLI_REPORT_CHECK_REPORT_H

#include <jansson.h>

#include "cli/report/check_results.h"

/* The details come first, so that the table and the verdict are what stays on the screen. */
void print_check_report(const check_results *results, bool with_details);

json_t *check_report_json(const check_results *results);

/* `maps` is what rms_check has filled in. */
rms_status write_check_picture(const char *path, const check_results *results,
                               const rms_error_map *maps);

#endif

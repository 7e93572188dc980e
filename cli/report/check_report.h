/* The verdict of `rmsnorm check`, and its report as text or as JSON. */
#ifndef CLI_REPORT_CHECK_REPORT_H
#define CLI_REPORT_CHECK_REPORT_H

#include <jansson.h>
#include <rmsnorm/check.h>

/* One run of rms_check. The user's tensors make one section. The built-in cases make one for each
 * dtype, since errors in the ulp of different dtypes cannot be pooled. */
typedef struct check_section {
    const char *title;
    rms_check_report report;
} check_section;

typedef struct check_results {
    const char *device_names[2]; /* A report calls the two devices its sides. */
    const rms_args *call;        /* the user's, or NULL for the built-in cases */
    const check_section *sections;
    int section_count; /* at least 1 */
} check_results;

bool check_passed(const check_results *results);

/* Why the inputs allow no verdict. It is NULL if the check passed, or if any section failed. */
const char *check_doubt(const check_results *results);

void print_check_report(const check_results *results);

json_t *check_report_json(const check_results *results);

#endif

/* What `rmsnorm check` found, and its verdict. check_report.h shows that in its several forms. */
#ifndef CLI_REPORT_CHECK_RESULTS_H
#define CLI_REPORT_CHECK_RESULTS_H

#include <rmsnorm/check.h>

/* One run of rms_check. The user's tensors make one section. The built-in cases make one for each
 * dtype, since the statistics of different dtypes cannot be pooled. */
typedef struct check_section {
    const char *title;
    rms_check_report report;
} check_section;

typedef struct check_results {
    const char *device_names[2]; /* A report calls the two devices its sides. */
    const char *labels[2];       /* for people: those names, or if they are equal, what was typed */
    const char *x;               /* the user's file, or NULL for the built-in cases */
    const rms_args *call;        /* likewise */
    const check_section *sections;
    int section_count; /* at least 1 */
} check_results;

/* How one output fared over all sections. Each array has an entry for each side. */
typedef struct output_total {
    rms_role role;
    int64_t count, unequal; /* elements, of which there are none if no case had the output */
    int64_t out_of_bounds[2];
    double scaled_ulp[2];
} output_total;

/* `index` is one of RMS_CHECK_Y and its like. */
rms_role role_of_output(int index);
output_total total_of_output(const check_results *results, int index);

bool check_passed(const check_results *results);
bool is_side_wrong(const check_results *results, int side);

/* Why the inputs allow no verdict. It is NULL if the check passed, or if any section failed. */
const char *check_doubt(const check_results *results);

int check_exit_status(const check_results *results);

/* The last line of the report. It is not escaped yet. */
typedef struct check_verdict {
    char text[1024];
} check_verdict;

check_verdict verdict_of_check(const check_results *results);

#endif

/* Builds and prints the reports of --json, with Jansson.
 *
 * Running out of memory needs no check at each step. A value that could not be made is NULL, and so
 * is the list or object that it was meant for, until print_json reports the failure. */
#ifndef CLI_REPORT_JSON_H
#define CLI_REPORT_JSON_H

#include <jansson.h>
#include <rmsnorm/tensor.h>

/* These return a new reference, which json_pack's "o" takes over. */

/* NULL becomes null. Text that is not valid UTF-8 is escaped as it would be for a terminal. */
json_t *text_json(const char *text);
json_t *texts_json(const char *const *texts, int32_t count);
/* JSON has no NaN or infinity, so those become the strings "nan", "inf" and "-inf". */
json_t *number_json(double value);
json_t *shape_json(rms_shape shape);

/* These take over `item`. If that fails, they release the container and set it to NULL. */
void add_to_array(json_t **array, json_t *item);
void add_to_object(json_t **object, const char *key, json_t *item);

/* Prints the report on stdout, in ASCII, and releases it. */
rms_status print_json(json_t *report);

#endif

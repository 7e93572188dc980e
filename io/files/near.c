#include <string.h>

#include "file.h"

enum { MAX_COMPARED = 96 };

/* Levenshtein's distance, between the starts of long names. */
static size_t edit_distance(const char *a, const char *b) {
    const size_t a_length = strnlen(a, MAX_COMPARED), b_length = strnlen(b, MAX_COMPARED);
    size_t row[MAX_COMPARED + 1];
    for (size_t j = 0; j <= b_length; j++) row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            const size_t replace = diagonal + (a[i] != b[j]);
            const size_t add_or_drop = 1 + (row[j] < row[j + 1] ? row[j] : row[j + 1]);
            diagonal = row[j + 1];
            row[j + 1] = replace < add_or_drop ? replace : add_or_drop;
        }
    }
    return row[b_length];
}

void near_consider(near_names *near, const char *name) {
    const size_t distance = *near->wanted ? edit_distance(near->wanted, name) : 0;
    if (near->count == NEAR_COUNT && distance >= near->distances[NEAR_COUNT - 1]) return;
    if (near->count < NEAR_COUNT) near->count++;
    int place = near->count - 1;
    for (; place > 0 && near->distances[place - 1] > distance; place--) {
        near->names[place] = near->names[place - 1];
        near->distances[place] = near->distances[place - 1];
    }
    near->names[place] = name;
    near->distances[place] = distance;
}

const char *near_text(near_names *near) {
    char *end = near->text;
    for (int i = 0; i < near->count; i++) {
        end += sprintf(end, "%s'%.120s'", i ? ", " : "", near->names[i]);
    }
    return near->text;
}

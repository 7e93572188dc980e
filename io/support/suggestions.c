#include <string.h>

#include "common/edit_distance.h"
#include "io/files/file.h"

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

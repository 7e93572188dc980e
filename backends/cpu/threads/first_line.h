/* Reading the small files of /proc and /sys. */
#ifndef CPU_LINES_H
#define CPU_LINES_H

#include <stdio.h>

enum { LINE = 1024 };

/* The first line of a file, or "". */
static inline char *read_line(char line[LINE], const char *folder, const char *name) {
    FILE *file = snprintf(line, LINE, "%s/%s", folder, name) < LINE ? fopen(line, "re") : NULL;
    if (!file || !fgets(line, LINE, file)) *line = '\0';
    if (file) (void)fclose(file);
    return line;
}

#endif

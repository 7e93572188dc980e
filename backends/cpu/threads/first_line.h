/* Reads the one-line files of /proc and /sys. */
#ifndef CPU_THREADS_FIRST_LINE_H
#define CPU_THREADS_FIRST_LINE_H

#include <stdio.h>

enum { LINE_CAPACITY = 1024 };

/* Reads the first line of folder/name into `line`, and returns `line`. That is empty if the file
 * cannot be read. */
static inline char *read_first_line(char line[LINE_CAPACITY], const char *folder,
                                    const char *name) {
    char *path = line; /* callers may have small stacks, so this borrows the line's space */
    const int path_length = snprintf(path, LINE_CAPACITY, "%s/%s", folder, name);
    FILE *file = path_length < LINE_CAPACITY ? fopen(path, "re") : NULL;
    if (!file || !fgets(line, LINE_CAPACITY, file)) *line = '\0';
    if (file) (void)fclose(file);
    return line;
}

#endif

/* One file says which group the process is in, and another says where the groups are mounted. A
 * mount's name tells nothing: it may list the controllers in any order, or none of them. */
#include "quota.h"

#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "first_line.h"

typedef struct mount {
    const char *root; /* the group that is mounted */
    const char *folder, *type, *options;
} mount;

static int smaller(int a, int b) { return a < b ? a : b; }

/* Whether a list with commas has "cpu" itself, and not only "cpuset" or "cpuacct". */
static bool lists_cpu(const char *list) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen("cpu") && strncmp(list, "cpu", length) == 0) return true;
    }
    return false;
}

/* Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each. */
static int quota_of(const char *group) {
    char line[LINE], *rest;
    long quota = strtol(read_line(line, group, "cpu.max"), &rest, 10);
    long period = strtol(rest, NULL, 10);
    if (quota <= 0) {
        quota = strtol(read_line(line, group, "cpu.cfs_quota_us"), NULL, 10);
        period = strtol(read_line(line, group, "cpu.cfs_period_us"), NULL, 10);
    }
    if (quota <= 0 || period <= 0 || quota / period > INT_MAX) return INT_MAX;
    return quota < period ? 1 : (int)(quota / period);
}

/* The least quota of a group and of those of its parents that the mount shows. */
static int quota_under(const mount *mounted, const char *group) {
    /* A container may have only its own group mounted, while the path starts at the host's root. */
    const size_t length = strlen(mounted->root);
    if (strncmp(group, mounted->root, length) == 0 && strchr("/", group[length])) group += length;
    char folder[LINE];
    (void)snprintf(folder, sizeof folder, "%s%s/", mounted->folder, group);
    const size_t top = strnlen(mounted->folder, sizeof folder - 1);
    int least = INT_MAX;
    for (char *slash; (slash = strrchr(folder + top, '/'));) {
        *slash = '\0';
        least = smaller(least, quota_of(folder));
    }
    return least;
}

/* mountinfo writes a space in a path as \040, and likewise a tab, a newline and a backslash. */
static const char *unescape(char *path) {
    char *to = path;
    for (const char *from = path; *from; to++) {
        const bool is_escape = *from == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = *from;
        if (is_escape) *to = (char)((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0'));
        from += is_escape ? 4 : 1;
    }
    *to = '\0';
    return path;
}

/* A line is "ID PARENT DEVICE ROOT FOLDER ... - TYPE SOURCE OPTIONS". */
static bool parse_mount(char *line, mount *parsed) {
    char *rest = strstr(line, " - ");
    if (!rest) return false;
    *rest = '\0';
    rest += strlen(" - ");
    for (int i = 0; i < 3; i++) strsep(&line, " ");
    char *root = strsep(&line, " "), *folder = strsep(&line, " ");
    const char *type = strsep(&rest, " ");
    strsep(&rest, " ");
    if (!folder || !rest) return false;
    *parsed = (mount){unescape(root), unescape(folder), type, strsep(&rest, "\n")};
    return true;
}

static int quota_through(const mount *mounted, const char *membership) {
    const bool is_version_2 = strcmp(mounted->type, "cgroup2") == 0;
    const bool is_version_1 = strcmp(mounted->type, "cgroup") == 0 && lists_cpu(mounted->options);
    FILE *file = is_version_1 || is_version_2 ? fopen(membership, "re") : NULL;
    if (!file) return INT_MAX;
    int least = INT_MAX;
    for (char line[LINE]; fgets(line, sizeof line, file);) {
        /* "ID:CONTROLLERS:GROUP", where version 2 names no controller. */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (group && (is_version_2 ? !*controllers : lists_cpu(controllers)))
            least = smaller(least, quota_under(mounted, group));
    }
    (void)fclose(file);
    return least;
}

int quota_in_cores(const char *membership, const char *mounts) {
    FILE *file = fopen(mounts, "re");
    if (!file) return INT_MAX;
    int least = INT_MAX;
    char *line = NULL; /* an overlay's line can have thousands of characters */
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        mount mounted;
        if (parse_mount(line, &mounted))
            least = smaller(least, quota_through(&mounted, membership));
    }
    free(line);
    (void)fclose(file);
    return least;
}

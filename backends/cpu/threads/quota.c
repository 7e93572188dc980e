/* /proc/self/cgroup says which groups the process is in, and /proc/self/mountinfo says where the
 * groups are mounted. The name of a mount's folder tells nothing: it may list the controllers in
 * any order, or none of them. */
#include "quota.h"

#include <stdlib.h>
#include <string.h>

#include "../integers.h"
#include "first_line.h"

/* The fields that we need from one line of mountinfo. */
typedef struct mount_entry {
    const char *root;   /* the group that is mounted */
    const char *folder; /* where it is mounted */
    const char *type, *options;
} mount_entry;

/* --- Parsing --- */

/* Ends the text at the separator, and moves `*rest` past that. After the last field, `*rest` is
 * NULL, and so is every later result. */
static char *next_field(char **rest, char separator) {
    char *field = *rest;
    *rest = field ? strchr(field, separator) : NULL;
    if (*rest) *(*rest)++ = '\0';
    return field;
}

/* Whether a list with commas has "cpu" itself, and not only "cpuset" or "cpuacct". */
static bool lists_cpu(const char *list) {
    while (*list) {
        const size_t length = strcspn(list, ",");
        if (length == strlen("cpu") && strncmp(list, "cpu", length) == 0) return true;
        list += length;
        if (*list == ',') list++;
    }
    return false;
}

/* mountinfo writes a space in a path as \040, and likewise a tab, a newline and a backslash. */
static const char *unescape(char *path) {
    char *to = path;
    for (const char *from = path; *from;) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0'));
            from += strlen("\\040");
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
    return path;
}

/* A line is "ID PARENT DEVICE ROOT FOLDER ... - TYPE SOURCE OPTIONS". The entry points into it. */
static bool parse_mount(char *line, mount_entry *mount) {
    char *after_dash = strstr(line, " - ");
    if (!after_dash) return false;
    *after_dash = '\0';
    after_dash += strlen(" - ");

    for (int i = 0; i < 3; i++) next_field(&line, ' '); /* skips ID, PARENT and DEVICE */
    char *root = next_field(&line, ' ');
    char *folder = next_field(&line, ' ');
    const char *type = next_field(&after_dash, ' ');
    next_field(&after_dash, ' '); /* skips SOURCE */
    if (!folder || !after_dash) return false;
    *mount = (mount_entry){.root = unescape(root),
                           .folder = unescape(folder),
                           .type = type,
                           .options = next_field(&after_dash, '\n')};
    return true;
}

/* --- Reading quotas --- */

/* A group may use so much CPU time in each period. Version 2 has "QUOTA PERIOD" in one file, and
 * version 1 has a file for each. No limit is "max" in version 2, and -1 in version 1. */
static int quota_of_folder(const char *folder) {
    char line[LINE_CAPACITY], *rest;
    long quota = strtol(read_first_line(line, folder, "cpu.max"), &rest, 10);
    long period = strtol(rest, NULL, 10);
    if (quota <= 0) {
        quota = strtol(read_first_line(line, folder, "cpu.cfs_quota_us"), NULL, 10);
        period = strtol(read_first_line(line, folder, "cpu.cfs_period_us"), NULL, 10);
    }
    if (quota <= 0 || period <= 0) return NO_QUOTA;
    return (int)min(max(quota / period, 1), NO_QUOTA);
}

/* A container may have only its own group mounted, while group paths start at the host's root. */
static const char *relative_to_root(const mount_entry *mount, const char *group) {
    const size_t length = strlen(mount->root);
    if (strncmp(group, mount->root, length) != 0) return group;
    const bool ends_at_a_name = group[length] == '/' || group[length] == '\0';
    return ends_at_a_name ? group + length : group;
}

/* The smallest quota of a group, and of those of its parents that the mount shows. */
static int quota_of_group(const mount_entry *mount, const char *group) {
    char folder[LINE_CAPACITY];
    (void)snprintf(folder, sizeof folder, "%s%s/", mount->folder, relative_to_root(mount, group));
    const size_t mount_length = strnlen(mount->folder, sizeof folder - 1);
    int smallest = NO_QUOTA;
    for (char *slash; (slash = strrchr(folder + mount_length, '/'));) {
        *slash = '\0';
        smallest = (int)min(smallest, quota_of_folder(folder));
    }
    return smallest;
}

/* The quota that one mount gives the process. Most mounts are of other things, and give none. */
static int quota_of_mount(const mount_entry *mount, const char *cgroup_path) {
    const bool is_version_2 = strcmp(mount->type, "cgroup2") == 0;
    const bool is_version_1 = strcmp(mount->type, "cgroup") == 0 && lists_cpu(mount->options);
    if (!is_version_1 && !is_version_2) return NO_QUOTA;
    FILE *file = fopen(cgroup_path, "re");
    if (!file) return NO_QUOTA;
    int smallest = NO_QUOTA;
    for (char line[LINE_CAPACITY]; fgets(line, sizeof line, file);) {
        /* A line is "ID:CONTROLLERS:GROUP", where version 2 names no controller. */
        char *rest = line;
        next_field(&rest, ':');
        const char *controllers = next_field(&rest, ':');
        const char *group = next_field(&rest, '\n');
        if (!group) continue;
        const bool is_of_this_mount = is_version_2 ? !*controllers : lists_cpu(controllers);
        if (is_of_this_mount) smallest = (int)min(smallest, quota_of_group(mount, group));
    }
    (void)fclose(file);
    return smallest;
}

int quota_in_cores(const char *cgroup_path, const char *mountinfo_path) {
    FILE *file = fopen(mountinfo_path, "re");
    if (!file) return NO_QUOTA;
    int smallest = NO_QUOTA;
    char *line = NULL; /* an overlay's line can have thousands of characters */
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        mount_entry mount;
        if (parse_mount(line, &mount))
            smallest = (int)min(smallest, quota_of_mount(&mount, cgroup_path));
    }
    free(line);
    (void)fclose(file);
    return smallest;
}

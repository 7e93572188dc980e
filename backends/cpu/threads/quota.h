/* The CPU quota that Linux's control groups give this process, as in a container with a CPU limit.
 * A team that is larger than the quota would be throttled in the middle of its work. */
#ifndef CPU_THREADS_QUOTA_H
#define CPU_THREADS_QUOTA_H

#include <limits.h>

#define NO_QUOTA INT_MAX

/* The smallest quota of the process's groups and of their parents, in whole cores but at least 1;
 * or NO_QUOTA. The arguments are the paths /proc/self/cgroup and /proc/self/mountinfo, or in tests,
 * those of files like them. Both versions of control groups are understood. */
int quota_in_cores(const char *cgroup_path, const char *mountinfo_path);

#endif

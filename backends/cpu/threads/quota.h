/* The CPU quota that Linux's control groups give this process. */
#ifndef CPU_QUOTA_H
#define CPU_QUOTA_H

/* The least quota of the process's groups and of their parents, in whole cores but at least 1.
 * INT_MAX if there is none. The arguments name /proc/self/cgroup and /proc/self/mountinfo, or files
 * like them. */
int quota_in_cores(const char *membership, const char *mounts);

#endif

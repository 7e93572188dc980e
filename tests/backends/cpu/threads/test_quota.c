/* Reads CPU quotas from made-up control groups, which are files in the working directory. */
#include <stdio.h>
#include <sys/stat.h>

#include "backends/cpu/threads/quota.h"
#include "suite.h"

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void write_file_in(const char *folder, const char *name, const char *text) {
    char path[256];
    mkdir(folder, 0777);
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    write_file(path, text);
}

/* In both versions, `quota` is the microseconds of CPU time that the group gets in each 100,000. */
static void make_v1_group(const char *folder, const char *quota) {
    write_file_in(folder, "cpu.cfs_quota_us", quota);
    write_file_in(folder, "cpu.cfs_period_us", "100000\n");
}

static void make_v2_group(const char *folder, const char *quota) {
    char text[64];
    (void)snprintf(text, sizeof text, "%s 100000\n", quota);
    write_file_in(folder, "cpu.max", text);
}

/* The quota of a process whose /proc/self/cgroup and /proc/self/mountinfo have this content. */
static int quota_with(const char *cgroup, const char *mountinfo) {
    write_file("cgroup", cgroup);
    write_file("mountinfo", mountinfo);
    return quota_in_cores("cgroup", "mountinfo");
}

TEST(the_quota_is_the_smallest_of_a_group_and_its_parents) {
    const char *mounts = "nonsense\n1 - 2\n30 20 0:26 / unified rw shared:4 - cgroup2 cgroup2 rw\n";
    make_v2_group("unified", "max");
    make_v2_group("unified/pod", "350000");
    make_v2_group("unified/pod/job:1", "800000");
    CHECK(quota_with("0::/\nnonsense\n", mounts) == NO_QUOTA);
    CHECK(quota_with("0::/pod/job:1\n", mounts) == 3);
    CHECK(quota_with("5:memory:/pod\n0::/\n", mounts) == NO_QUOTA);
    CHECK(quota_in_cores("absent", "mountinfo") == NO_QUOTA);
    CHECK(quota_in_cores("cgroup", "absent") == NO_QUOTA);

    make_v2_group("unified", "200000"); /* a container sees its own group as the root */
    CHECK(quota_with("0::/seen/from/outside\n", mounts) == 2);
}

TEST(a_group_is_found_wherever_its_controller_is_mounted) {
    make_v1_group("cpu,cpuacct", "-1");
    make_v1_group("cpu,cpuacct/job", "50000");
    const char *joint = "31 20 0:27 / cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";
    CHECK(quota_with("4:cpu,cpuacct:/job\n", joint) == 1);
    CHECK(quota_with("4:cpuacct,cpu:/job\n", joint) == 1);
    CHECK(quota_with("4:cpuacct,cpu:/\n3:cpuset:/job\n", joint) == NO_QUOTA);
    CHECK(quota_with("4:cpu:/job\n", "31 20 0:27 / cpu,cpuacct rw - cgroup none rw,cpuacct\n") ==
          NO_QUOTA);

    make_v1_group("my groups", "400000");
    make_v1_group("my groups/job", "250000");
    const char *in_container = "31 20 0:27 /docker/ab my\\040groups ro - cgroup cgroup rw,cpu\n";
    CHECK(quota_with("4:cpu:/docker/ab\n", in_container) == 4);
    CHECK(quota_with("4:cpu:/docker/ab/job\n", in_container) == 2);
}

/* When the cpu backend does without threads, on a made-up clock and made-up control groups. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "threads/backoff.h"
#include "threads/quota.h"
#include "suite.h"

#define US INT64_C(1000)
#define MS INT64_C(1000000)

/* Runs calls of `alone` ns for 20 s. On threads they take half, and every `period`th one stalls.
 * Returns their time over that of one thread. */
static double relative_time(backoff *state, int64_t *now, int64_t alone, int period,
                            int64_t stall) {
    const int64_t start = *now;
    int64_t calls = 0;
    for (int64_t threaded = 0; *now - start < 20000 * MS; calls++) {
        if (!backoff_allows(state, *now, alone / 2)) {
            *now += alone;
            continue;
        }
        const int64_t took = alone / 2 + (++threaded % period == 0 ? stall : 0);
        *now += took;
        backoff_record(state, *now, alone - took);
    }
    return (double)(*now - start) / (double)(calls * alone);
}

TEST(stalls_cost_at_most_a_twentieth) {
    for (int64_t alone = 10 * US; alone <= 100 * MS; alone *= 3) {
        for (int period = 1; period <= 10000; period *= 10) {
            backoff state = {0};
            int64_t now = MS;
            const double time = relative_time(&state, &now, alone, period, 4 * MS);
            CHECK_THAT(time <= 1.05, "calls of %d ns, period %d: %g", (int)alone, period, time);
        }
    }
}

TEST(the_odd_stall_keeps_the_threads_and_so_does_the_end_of_a_busy_spell) {
    backoff state = {0};
    int64_t now = MS;
    CHECK(relative_time(&state, &now, 100 * US, 2000, 4 * MS) < 0.55);
    CHECK(relative_time(&state, &now, 100 * US, 1, 4 * MS) > 0.99);
    CHECK(relative_time(&state, &now, 100 * US, INT_MAX, 0) < 0.6);
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* A group of either version, whose quota is so many microseconds in each 100,000. */
static void make_group(int version, const char *folder, const char *quota) {
    char path[256], text[64];
    mkdir(folder, 0777);
    (void)snprintf(path, sizeof path, "%s/%s", folder,
                   version == 2 ? "cpu.max" : "cpu.cfs_quota_us");
    (void)snprintf(text, sizeof text, version == 2 ? "%s 100000\n" : "%s\n", quota);
    write_file(path, text);
    (void)snprintf(path, sizeof path, "%s/cpu.cfs_period_us", folder);
    if (version == 1) write_file(path, "100000\n");
}

static int quota_with(const char *membership, const char *mounts) {
    write_file("membership", membership);
    write_file("mounts", mounts);
    return quota_in_cores("membership", "mounts");
}

TEST(the_quota_is_the_least_of_a_group_and_its_parents) {
    const char *mounts = "nonsense\n1 - 2\n30 20 0:26 / unified rw shared:4 - cgroup2 cgroup2 rw\n";
    make_group(2, "unified", "max");
    make_group(2, "unified/pod", "350000");
    make_group(2, "unified/pod/job:1", "800000");
    CHECK(quota_with("0::/\nnonsense\n", mounts) == INT_MAX);
    CHECK(quota_with("0::/pod/job:1\n", mounts) == 3);
    CHECK(quota_with("5:memory:/pod\n0::/\n", mounts) == INT_MAX);
    CHECK(quota_in_cores("absent", "mounts") == INT_MAX);
    CHECK(quota_in_cores("membership", "absent") == INT_MAX);

    make_group(2, "unified", "200000"); /* as a container sees its own */
    CHECK(quota_with("0::/seen/from/outside\n", mounts) == 2);
}

TEST(a_group_is_found_wherever_its_controller_is_mounted) {
    make_group(1, "cpu,cpuacct", "-1");
    make_group(1, "cpu,cpuacct/job", "50000");
    const char *joint = "31 20 0:27 / cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n";
    CHECK(quota_with("4:cpu,cpuacct:/job\n", joint) == 1);
    CHECK(quota_with("4:cpuacct,cpu:/job\n", joint) == 1);
    CHECK(quota_with("4:cpuacct,cpu:/\n3:cpuset:/job\n", joint) == INT_MAX);
    CHECK(quota_with("4:cpu:/job\n", "31 20 0:27 / cpu,cpuacct rw - cgroup none rw,cpuacct\n") ==
          INT_MAX);

    make_group(1, "my groups", "400000");
    make_group(1, "my groups/job", "250000");
    const char *in_container = "31 20 0:27 /docker/ab my\\040groups ro - cgroup cgroup rw,cpu\n";
    CHECK(quota_with("4:cpu:/docker/ab\n", in_container) == 4);
    CHECK(quota_with("4:cpu:/docker/ab/job\n", in_container) == 2);
}

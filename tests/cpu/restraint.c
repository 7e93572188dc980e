/* When the cpu backend does without threads, on a made-up clock and made-up control groups. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backoff.h"
#include "process.h"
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

static int quota_with(const char *membership) {
    write_file("membership", membership);
    return process_quota("membership", "groups");
}

TEST(the_quota_is_the_least_of_a_group_and_its_parents) {
    static const char *const folders[] = {"groups", "groups/pod", "groups/pod/job",
                                          "groups/cpu,cpuacct", "groups/cpu,cpuacct/old"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) mkdir(folders[i], 0777);
    write_file("groups/cpu.max", "max 100000\n");
    write_file("groups/pod/cpu.max", "350000 100000\n");
    write_file("groups/pod/job/cpu.max", "800000 100000\n");
    write_file("groups/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    write_file("groups/cpu,cpuacct/old/cpu.cfs_quota_us", "50000\n");
    write_file("groups/cpu,cpuacct/old/cpu.cfs_period_us", "100000\n");
    CHECK(quota_with("0::/\n") == INT_MAX);
    CHECK(quota_with("0::/pod/job\n") == 3);
    CHECK(quota_with("5:memory:/pod\n4:cpu,cpuacct:/old\n") == 1);
    CHECK(quota_with("4:cpu,cpuacct:/\nnonsense\n") == INT_MAX);
    CHECK(process_quota("absent", "groups") == INT_MAX);

    write_file("groups/cpu.max", "200000 100000\n"); /* as a container sees its own */
    CHECK(quota_with("0::/seen/from/outside\n") == 2);
}

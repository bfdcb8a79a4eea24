/* churn SECONDS: starts one short process after another, each named for its number, and says how many. */
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

enum {
    WORK_NS = 2000000,
    REST_US = 20000
};

static int run_child(const char *number)
{
    char name[16];
    snprintf(name, sizeof(name), "child-%s", number);
    CHECK(prctl(PR_SET_NAME, name) == 0);
    burn(WORK_NS);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "child") == 0)
        return run_child(argv[2]);
    if (argc != 2)
        errx(2, "usage: churn SECONDS");
    wait_at_gate();
    long long end = clock_ns(CLOCK_MONOTONIC) + seconds_as_ns(argv[1]);
    int children = 0;
    for (; clock_ns(CLOCK_MONOTONIC) < end; children++) {
        char number[16];
        snprintf(number, sizeof(number), "%d", children);
        pid_t child = fork();
        CHECK(child >= 0);
        if (child == 0)
            CHECK(execv(argv[0], (char *[]){argv[0], "child", number, NULL}) == 0);
        CHECK(waitpid(child, NULL, 0) == child);
        usleep(REST_US);
    }
    printf("churn pid=%d children=%d\n", getpid(), children);
    return 0;
}

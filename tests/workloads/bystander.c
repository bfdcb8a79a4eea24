/* bystander: keeps working, forking and executing itself beside a recording that must not show it. */
#include <sys/wait.h>

#include "workload.h"

static FRAME void private_business(void)
{
    SPIN(1000000)
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        private_business();
        return 0;
    }
    wait_at_gate();
    for (;;) {
        if (fork() == 0) {
            execl(argv[0], argv[0], "private_argument", NULL);
            err(1, "cannot execute %s", argv[0]);
        }
        private_business();
        CHECK(wait(NULL) > 0);
        usleep(10000);
    }
}

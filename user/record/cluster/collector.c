#include "record/cluster/collector.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record/cluster/members.h"
#include "record/loop/recorder.h"

enum {
    LISTENER = STDERR_FILENO + 1,
    CPUS_MAX = 8192,
};

struct role {
    struct part part;
    struct members *members; /* NULL for a rank on its own */
};

static bool create_folder(void *context, const struct account *owner, struct folder *folder, GError **error)
{
    struct role *role = context;
    const struct launcher_job *job = role->part.job;
    if (!part_create(&role->part, role->members || job->local_size == 1, owner, folder, error))
        return false;
    if (!role->members)
        part_add_rank(&role->part, job->rank);
    return true;
}

static void abandon_folder(void *role)
{
    part_abandon(&((struct role *)role)->part);
}

static void replace_folder(void *role, const struct folder *folder)
{
    part_move_to(&((struct role *)role)->part, folder);
}

static uint64_t tend(void *context, struct engine *engine, bool hurry, GError **error)
{
    struct members *members = ((struct role *)context)->members;
    uint64_t due = members_tend(members, engine, hurry);
    if (!due && members_all_failed(members))
        fail(error, "nothing was recorded on %s: no rank's command could be started.", g_get_host_name());
    return due;
}

static void end(void *role)
{
    members_close_door(((struct role *)role)->members);
}

static int collect(const struct launcher_task *task)
{
    struct role role;
    /* Launchers number the first node's ranks from 0, at least until they go on to the next. */
    part_init(&role.part, &task->job, task->job_path, task->job.rank == task->job.local_rank);
    role.members = members_new(LISTENER, &role.part);
    struct recorder_duty duty = {.context = &role,
                                 .create_folder = create_folder,
                                 .abandon_folder = abandon_folder,
                                 .replace_folder = replace_folder,
                                 .tend = tend,
                                 .end = end,
                                 .descriptor = members_descriptor(role.members)};
    int status = recorder_run_for(task->config, &duty);
    part_close(&role.part, duty.archived);
    members_dismiss(role.members, status);
    return status;
}

static void detach(int listener)
{
    setsid();
    prctl(PR_SET_NAME, "node-collector");
    if (listener != LISTENER)
        dup3(listener, LISTENER, O_CLOEXEC);
    close_range(LISTENER + 1, ~0U, 0);
    int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    close(nothing);
    /* The launcher may have bound the rank to one core. */
    cpu_set_t every[CPUS_MAX / CPU_SETSIZE];
    memset(every, 0xff, sizeof every);
    sched_setaffinity(0, sizeof every, every);
}

void collector_start(const struct launcher_task *task, int listener)
{
    pid_t parent = fork();
    if (parent == 0) {
        detach(listener);
        _exit(fork() == 0 ? collect(task) : 0);
    }
    if (parent > 0)
        waitpid(parent, NULL, 0);
}

int record_own_part(const struct launcher_task *task, int *killed_by)
{
    struct role role = {0};
    part_init(&role.part, &task->job, task->job_path, task->job.rank == 0);
    struct recorder_duty duty = {.context = &role,
                                 .create_folder = create_folder,
                                 .abandon_folder = abandon_folder,
                                 .replace_folder = replace_folder,
                                 .descriptor = -1};
    int status = recorder_run_for(task->config, &duty);
    part_close(&role.part, duty.archived);
    *killed_by = duty.command_killed_by;
    return status;
}

#include "sandbox/inside.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/units.h"
#include "sandbox/confine.h"
#include "sandbox/protocol.h"
#include "sandbox_names.h"

#define SIGNAL_STACK_BYTES (64 * KIB)
#define TRIM_AFTER_ANSWER_BYTES (256 * KIB)

enum {
    STATM_DATA_FIELD = 5
};

static int caller_socket = -1;
static uint64_t data_bytes_at_start;

bool sandbox_is_inside(void)
{
    return caller_socket >= 0;
}

/* Without its caller a sandbox has nothing left to do, so these two exit on failure. */
static void send_all(const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(caller_socket, (const char *)data + done, size - done);
        if (count <= 0)
            _exit(EXIT_FAILURE);
        done += (size_t)count;
    }
}

/* Fills `files`, which has room for SANDBOX_FILES_MAX, up with -1. */
static void receive_all(void *data, size_t size, int *files)
{
    union sandbox_files_message control;
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (recvmsg(caller_socket, &message, MSG_WAITALL) != (ssize_t)size)
        _exit(EXIT_SUCCESS);
    memset(files, -1, SANDBOX_FILES_MAX * sizeof *files);
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header)
        memcpy(files, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
}

static void reply(enum sandbox_reply_kind kind, uint64_t number)
{
    send_all(&(struct sandbox_reply){kind, number}, sizeof(struct sandbox_reply));
}

int sandbox_open(const char *name)
{
    size_t length = strlen(name);
    if (length >= PATH_MAX)
        return -1;
    reply(REPLY_OPEN, length);
    send_all(name, length);
    char byte = 0;
    int files[SANDBOX_FILES_MAX];
    receive_all(&byte, sizeof byte, files);
    return files[0];
}

/* Our exit status may go to whichever of the caller's threads waits for any child. */
static void report_crash(int number)
{
    reply(REPLY_CRASHED, (uint64_t)number);
    _exit(EXIT_FAILURE);
}

/* Batch systems send their warnings to every process of a job. Only crashes and our own timer get through. */
static void set_up_signals(void)
{
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGPROF};
    static char stack[SIGNAL_STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++) {
        sigaction(fatal[i], &(struct sigaction){.sa_handler = report_crash, .sa_flags = SA_ONSTACK}, NULL);
        sigdelset(&blocked, fatal[i]);
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

static uint64_t data_bytes_in_use(void)
{
    g_autofree char *statm = NULL;
    if (!g_file_get_contents("/proc/self/statm", &statm, NULL, NULL))
        return 0;
    char *at = statm;
    uint64_t pages = 0;
    for (int field = 0; field <= STATM_DATA_FIELD; field++)
        pages = strtoull(at, &at, 10);
    return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* The caller reports a failure, in its own words. */
static void leave_terminal(bool keeps_errors)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int standard = STDIN_FILENO; standard <= (keeps_errors ? STDOUT_FILENO : STDERR_FILENO); standard++)
        if (dup2(nothing, standard) < 0)
            close(standard);
}

/* Returns 0 or an errno. */
static int drop_privileges(int caller, bool keeps_errors)
{
    caller_socket = caller;
    data_bytes_at_start = data_bytes_in_use();
    set_up_signals();
    leave_terminal(keeps_errors);
    return confine_privileges() ? 0 : errno;
}

/* `failure` is what drop_privileges() returned. */
static void enter(int failure, const struct sandbox_access *access)
{
    int kept[SANDBOX_FILES_MAX + 1] = {caller_socket};
    memcpy(kept + 1, access->files, access->file_count * sizeof *kept);
    if (failure || !confine_system_calls(kept, access->file_count + 1)) {
        reply(REPLY_UNCONFINED, (uint64_t)(failure ? failure : errno));
        _exit(EXIT_FAILURE);
    }
}

static void apply_limits(const struct sandbox_limits *limits)
{
    /* Unlike RLIMIT_AS, this leaves room to map a large debug file. */
    struct rlimit data = {0};
    getrlimit(RLIMIT_DATA, &data);
    data.rlim_cur = MIN(data_bytes_at_start + limits->memory_bytes, data.rlim_max);
    setrlimit(RLIMIT_DATA, &data);
    /* Also ends a job that loops after its caller was killed. */
    unsigned cpu_ms = limits->cpu_milliseconds ? limits->cpu_milliseconds : limits->milliseconds + 2000;
    setitimer(ITIMER_PROF,
              &(struct itimerval){.it_value = {cpu_ms / 1000, (suseconds_t)(cpu_ms % 1000) * 1000}}, NULL);
}

/* Frees the answer, and returns its size. */
static size_t send_answer(GBytes *answer)
{
    size_t size = answer ? g_bytes_get_size(answer) : 0;
    reply(REPLY_ANSWER, size);
    if (size)
        send_all(g_bytes_get_data(answer, NULL), size);
    g_bytes_unref(answer);
    return size;
}

void sandbox_serve_once(int caller, GBytes *(*job)(void *context), void *context,
                        const struct sandbox_access *access, const struct sandbox_limits *limits)
{
    enter(drop_privileges(caller, message_verbosity() == VERBOSITY_DEBUG), access);
    apply_limits(limits);
    send_answer(job(context));
    _exit(EXIT_SUCCESS);
}

static void serve_order(void)
{
    struct sandbox_order order;
    int files[SANDBOX_FILES_MAX];
    int none[SANDBOX_FILES_MAX];
    receive_all(&order, sizeof order, files);
    if (order.job >= (uint64_t)(jobs_end - jobs_start))
        _exit(EXIT_FAILURE);
    apply_limits(&order.limits);
    void *bytes = g_malloc(order.request_size);
    if (order.request_size)
        receive_all(bytes, order.request_size, none);
    g_autoptr(GBytes) request = g_bytes_new_take(bytes, order.request_size);
    GBytes *answer = jobs_start[order.job].run(request, files);
    /* An open file keeps its file system from being unmounted. */
    for (size_t i = 0; i < SANDBOX_FILES_MAX; i++)
        io_close(&files[i]);
    if (send_answer(answer) > TRIM_AFTER_ANSWER_BYTES)
        malloc_trim(0);
}

static void spawn_worker(int failure)
{
    char byte = 0;
    int files[SANDBOX_FILES_MAX];
    receive_all(&byte, sizeof byte, files);
    /* As the caller's child, it is reaped there, and its CPU time counts as the caller's. */
    pid_t worker = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
    if (worker == 0) {
        caller_socket = files[0];
        enter(failure, &(struct sandbox_access){0});
        for (;;)
            serve_order();
    }
    send_all(&(pid_t){worker < 0 ? -errno : worker}, sizeof worker);
    io_close(&files[0]);
}

/* Runs before main(), so nothing else is done with the capabilities that the program's file may give. */
__attribute__((constructor)) static void serve_if_spawner(int argc, char **argv)
{
    if (argc != 2 || strcmp(argv[1], SPAWNER_WORD) != 0)
        return;
    prctl(PR_SET_NAME, SPAWNER_COMM);
    close_range(STDERR_FILENO + 1, UINT_MAX, 0);
    int failure = drop_privileges(fcntl(STDIN_FILENO, F_DUPFD, STDERR_FILENO + 1), true);
    for (;;)
        spawn_worker(failure);
}

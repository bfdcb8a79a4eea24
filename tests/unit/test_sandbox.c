#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "base/waiting.h"
#include "sandbox/parse.h"
#include "sandbox/protocol.h"

enum {
    DESCRIPTORS_TRIED = 256,
    SOMEBODY = 4321,
};

static const struct sandbox_limits generous = {.milliseconds = 30000, .memory_bytes = 64 * MIB};

static GBytes *text_answer(const char *text)
{
    return g_bytes_new(text, strlen(text) + 1);
}

static GBytes *echo(GBytes *request, G_GNUC_UNUSED const int *files)
{
    return g_bytes_ref(request);
}

static GBytes *crash(GBytes *request, G_GNUC_UNUSED const int *files)
{
    raise(SIGSEGV);
    return request;
}

static GBytes *hang(GBytes *request, G_GNUC_UNUSED const int *files)
{
    for (volatile bool goes_on = true; goes_on;)
        continue;
    return request;
}

static GBytes *map_memory(GBytes *request, G_GNUC_UNUSED const int *files)
{
    size_t size = *(const size_t *)g_bytes_get_data(request, NULL);
    void *memory = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(memory, size);
    return text_answer(memory == MAP_FAILED ? "refused" : "granted");
}

static GBytes *tell_pid(G_GNUC_UNUSED GBytes *request, G_GNUC_UNUSED const int *files)
{
    return g_bytes_new(&(pid_t){getpid()}, sizeof(pid_t));
}

static int count_sockets(int *last)
{
    int count = 0;
    struct stat status;
    for (int descriptor = 0; descriptor < DESCRIPTORS_TRIED; descriptor++)
        if (fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode)) {
            *last = descriptor;
            count++;
        }
    return count;
}

/* Names what was not refused. The request is the caller's pid. */
static GBytes *try_to_leave(GBytes *request, G_GNUC_UNUSED const int *files)
{
    pid_t caller = *(const pid_t *)g_bytes_get_data(request, NULL);
    int own_socket = -1;
    struct stat status;
    GString *allowed = g_string_new(NULL);
#define TRY(call) g_string_append(allowed, (call) == -1 && errno == EPERM ? "" : #call "; ")
    TRY(open("/dev/null", O_RDONLY));
    TRY(stat("/", &status));
    TRY(socket(AF_UNIX, SOCK_STREAM, 0));
    TRY(socket(AF_INET, SOCK_STREAM, 0));
    TRY(kill(caller, 0));
    TRY(syscall(SYS_tgkill, caller, caller, 0));
    TRY(ptrace(PTRACE_PEEKDATA, caller, NULL, NULL));
    TRY(syscall(SYS_clone, CLONE_SIGHAND, 0, 0, 0, 0));
    TRY(execve("/", (char *[]){"", NULL}, (char *[]){NULL}));
    TRY(memfd_create("", 0));
    TRY(syscall(SYS_io_uring_setup, 0, NULL));
#undef TRY
    if (count_sockets(&own_socket) != 1)
        g_string_append(allowed, "another socket");
    return g_string_free_to_bytes(g_string_append_c(allowed, 0));
}

/* Sends the request in place of a reply. */
static GBytes *lie(GBytes *request, const int *files)
{
    int own_socket = -1;
    count_sockets(&own_socket);
    if (write(own_socket, g_bytes_get_data(request, NULL), g_bytes_get_size(request)) < 0)
        return NULL;
    return hang(request, files);
}

static GBytes *read_named(GBytes *request, G_GNUC_UNUSED const int *files)
{
    AUTO_CLOSE int file = sandbox_open(g_bytes_get_data(request, NULL));
    char text[16] = "";
    return text_answer(pread(file, text, sizeof text - 1, sizeof(Elf64_Ehdr)) < 0 ? "refused" : text);
}

SANDBOX_JOB(echo_job, echo);
SANDBOX_JOB(crash_job, crash);
SANDBOX_JOB(hang_job, hang);
SANDBOX_JOB(map_job, map_memory);
SANDBOX_JOB(pid_job, tell_pid);
SANDBOX_JOB(leave_job, try_to_leave);
SANDBOX_JOB(lie_job, lie);
SANDBOX_JOB(read_job, read_named);

static GBytes *run_call_here(void *context)
{
    const struct sandbox_call *call = context;
    return sandbox_run(call, NULL);
}

static GBytes *run_forked(const struct sandbox_call *call, GError **error)
{
    return sandbox_fork(run_call_here, (void *)call, &call->access, &call->limits, error);
}

static GBytes *(*run)(const struct sandbox_call *call, GError **error);

static void assert_answer(const struct sandbox_job *job, const void *request, size_t size, const char *text)
{
    g_autoptr(GBytes) answer = run(&(struct sandbox_call){job, request, size, .limits = generous}, NULL);
    assert_non_null(answer);
    assert_string_equal(g_bytes_get_data(answer, NULL), text);
}

static void assert_failure(const struct sandbox_call *call, const char *reason)
{
    g_autoptr(GError) error = NULL;
    assert_null(run(call, &error));
    assert_string_equal(error->message, reason);
    assert_answer(&echo_job, "next", sizeof "next", "next");
}

static void a_large_request_and_answer_arrive_whole(void **state G_GNUC_UNUSED)
{
    g_autofree char *text = g_strnfill(4 * MIB, 'x');
    assert_answer(&echo_job, text, 4 * MIB + 1, text);
}

static void count_chore(void *count)
{
    ++*(int *)count;
}

/* The chore empties rings, which dozens of quick jobs in a row would otherwise let overflow. */
static void a_quick_job_leaves_room_for_the_chore(void **state G_GNUC_UNUSED)
{
    int count = 0;
    for (int job = 1; job <= 20; job++) {
        g_usleep(2000);
        int before = count;
        waiting_set_chore(count_chore, &count);
        assert_answer(&map_job, &(size_t){MIB}, sizeof(size_t), "granted");
        waiting_set_chore(NULL, NULL);
        assert_true(count > before);
    }
}

static void a_crash_costs_one_job(void **state G_GNUC_UNUSED)
{
    assert_failure(&(struct sandbox_call){&crash_job, .limits = generous},
                   "it crashed or ran out of memory (SIGSEGV)");
}

static void a_hang_costs_one_job(void **state G_GNUC_UNUSED)
{
    assert_failure(&(struct sandbox_call){&hang_job, .limits = {50, 64 * MIB, 0}},
                   "it took more than 0.05 s");
    assert_failure(&(struct sandbox_call){&hang_job, .limits = {30000, 64 * MIB, 20}},
                   "it took too much CPU time");
}

static void memory_is_limited(void **state G_GNUC_UNUSED)
{
    assert_answer(&map_job, &(size_t){32 * MIB}, sizeof(size_t), "granted");
    assert_answer(&map_job, &(size_t){128 * MIB}, sizeof(size_t), "refused");
}

static void a_job_can_open_no_file_or_socket_and_reach_no_process(void **state G_GNUC_UNUSED)
{
    AUTO_CLOSE int inheritable = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_true(inheritable >= 0);
    sandbox_end_workers();
    assert_answer(&leave_job, &(pid_t){getpid()}, sizeof(pid_t), "");
}

static void malformed_replies_are_refused(void **state G_GNUC_UNUSED)
{
    const struct sandbox_reply replies[] = {{REPLY_ANSWER, UINT64_MAX},
                                            {REPLY_ANSWER, 64 * MIB + 1},
                                            {REPLY_OPEN, PATH_MAX},
                                            {REPLY_CRASHED, UINT64_MAX},
                                            {UINT64_MAX, 0}};
    for (size_t i = 0; i < G_N_ELEMENTS(replies); i++)
        assert_failure(&(struct sandbox_call){&lie_job, &replies[i], sizeof *replies, .limits = generous},
                       "it failed, ran out of memory or was killed");
}

static pid_t worker_for(uint64_t author)
{
    g_autoptr(GBytes) answer =
        sandbox_run(&(struct sandbox_call){&pid_job, .limits = generous, .author = author}, NULL);
    assert_non_null(answer);
    return *(const pid_t *)g_bytes_get_data(answer, NULL);
}

static void a_worker_has_no_privileges(void **state G_GNUC_UNUSED)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", worker_for(0));
    g_autofree char *status = NULL;
    assert_true(g_file_get_contents(path, &status, NULL, NULL));
    const char *lines[] = {"CapPrm:\t0000000000000000", "CapEff:\t0000000000000000",
                           "CapAmb:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        assert_non_null(strstr(status, lines[i]));
    if (geteuid() == 0)
        assert_non_null(
            strstr(status, "Uid:\t65534\t65534\t65534\t65534\nGid:\t65534\t65534\t65534\t65534\n"));
}

static void a_worker_serves_one_author(void **state G_GNUC_UNUSED)
{
    pid_t first = worker_for(1);
    assert_int_not_equal(worker_for(2), first);
    assert_int_equal(worker_for(1), first);
}

static char *make_file(const char *folder, const char *name, uid_t owner, int mode)
{
    char *path = g_build_filename(folder, name, NULL);
    Elf64_Ehdr header = {.e_ident = ELFMAG, .e_type = g_str_equal(name, "core") ? ET_CORE : ET_DYN};
    g_autoptr(GString) content =
        g_string_append(g_string_new_len((const char *)&header, sizeof header), name);
    assert_true(g_file_set_contents(path, content->str, (gssize)content->len, NULL));
    assert_int_equal(chown(path, owner, owner) | chmod(path, (mode_t)mode), 0);
    return path;
}

static void assert_read(int file, const char *path, const char *text)
{
    g_autoptr(GBytes) answer =
        parse_file_with_related(&read_job, file, path, strlen(path) + 1, &generous, NULL);
    assert_non_null(answer);
    assert_string_equal(g_bytes_get_data(answer, NULL), text);
}

static void a_job_gets_only_files_that_its_author_may_read(void **state G_GNUC_UNUSED)
{
    if (geteuid() != 0) {
        print_message("only root can make files of other users\n");
        skip();
    }
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    assert_int_equal(chmod(folder, 0755), 0);
    char *paths[] = {make_file(folder, "own", SOMEBODY, 0600), make_file(folder, "public", 0, 0644),
                     make_file(folder, "root's", 0, 0640), make_file(folder, "other's", SOMEBODY + 1, 0644),
                     make_file(folder, "core", SOMEBODY, 0600)};
    AUTO_CLOSE int binary = open(paths[0], O_RDONLY | O_CLOEXEC);
    assert_read(binary, paths[0], "own");
    assert_read(binary, paths[1], "public");
    assert_read(binary, paths[2], "refused");
    assert_read(binary, paths[3], "refused");
    assert_read(binary, paths[4], "refused");
    AUTO_CLOSE int roots_binary = open(paths[1], O_RDONLY | O_CLOEXEC);
    assert_read(roots_binary, paths[2], "root's");
    assert_read(roots_binary, paths[3], "refused");
    assert_read(binary, "/proc/self/maps", "refused");
    assert_read(binary, "/dev/zero", "refused");
    /* Root's too, but on another file system, as in an image that a user made. */
    AUTO_CLOSE int image = memfd_create("image", MFD_CLOEXEC);
    assert_int_equal(write(image, "image", 5), 5);
    assert_read(image, paths[2], "refused");
    g_autofree char *callers_own = g_strdup_printf("/proc/self/fd/%d", image);
    assert_read(binary, callers_own, "refused");
    /* The caller has its rights back. */
    AUTO_CLOSE int again = open(paths[4], O_RDONLY | O_CLOEXEC);
    assert_true(again >= 0);
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_unlink(paths[i]);
        g_free(paths[i]);
    }
    g_rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest either_way[] = {
        cmocka_unit_test(a_large_request_and_answer_arrive_whole),
        cmocka_unit_test(a_quick_job_leaves_room_for_the_chore),
        cmocka_unit_test(a_crash_costs_one_job),
        cmocka_unit_test(a_hang_costs_one_job),
        cmocka_unit_test(memory_is_limited),
        cmocka_unit_test(a_job_can_open_no_file_or_socket_and_reach_no_process),
        cmocka_unit_test(malformed_replies_are_refused),
    };
    const struct CMUnitTest workers[] = {
        cmocka_unit_test(a_worker_has_no_privileges),
        cmocka_unit_test(a_worker_serves_one_author),
        cmocka_unit_test(a_job_gets_only_files_that_its_author_may_read),
    };
    run = run_forked;
    int failed = cmocka_run_group_tests_name("forked", either_way, NULL, NULL);
    run = sandbox_run;
    failed += cmocka_run_group_tests_name("in a worker", either_way, NULL, NULL);
    return failed + cmocka_run_group_tests(workers, NULL, NULL);
}

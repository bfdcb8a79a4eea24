/* Our unwinder against libdw's, frame by frame, on children that are stopped at random moments. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "symbols/unwinder.h"

enum {
    MOMENTS = 60,
    STEPS_PER_MOMENT = 10, /* to pass through prologues, epilogues and PLT entries */
    LONGEST_RUN_US = 3000,
    SNAPSHOT_BYTES = 64 * 1024,
    START_STACK_FIELD = 25, /* of /proc/PID/stat, counted from the state */
};

struct subject {
    GPid pid;
    int pending_signal;
    struct binaries *binaries;
    struct processes *processes;
    struct locator *locator;
    Dwfl *reference;
    unsigned compared;
    unsigned identical;
    struct stack ours;
    struct stack theirs;
};

static void close_file(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const struct binary *binary, int file)
{
    io_close(&file);
}

static void ignore(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const struct binary *binary)
{
}

static int create_subject(void **state)
{
    struct subject *subject = *state = g_new0(struct subject, 1);
    subject->binaries = binaries_new(&(struct binary_observer){close_file, ignore, NULL}, 16);
    subject->processes = processes_new(subject->binaries);
    subject->locator = locator_new(subject->binaries);
    return 0;
}

static int end_subject(void **state)
{
    struct subject *subject = *state;
    if (subject->pid && kill(subject->pid, SIGKILL) == 0)
        waitpid(subject->pid, NULL, 0);
    dwfl_end(subject->reference);
    locator_free(subject->locator);
    processes_free(subject->processes);
    binaries_free(subject->binaries);
    g_free(subject);
    return 0;
}

static void resume(struct subject *subject, enum __ptrace_request how)
{
    assert_int_equal(ptrace(how, subject->pid, NULL, (long)subject->pending_signal), 0);
}

static void await_stop(struct subject *subject)
{
    int status = 0;
    assert_int_equal(waitpid(subject->pid, &status, 0), subject->pid);
    assert_true(WIFSTOPPED(status));
    subject->pending_signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
}

static uint64_t first_frame_of(GPid pid)
{
    g_autofree char *status = proc_read((uint32_t)pid, "stat");
    g_auto(GStrv) fields = g_strsplit(strrchr(status, ')') + 2, " ", -1);
    return g_ascii_strtoull(fields[START_STACK_FIELD], NULL, 10);
}

/* As the recorder does over several samples, this adds a window for each page that was lacking. */
static enum stack_outcome unwind_ours(struct subject *subject)
{
    static uint8_t bytes[SNAPSHOT_BYTES];
    static struct stack_window windows[WINDOWS_MAX];
    union {
        struct user_regs_struct all;
        struct pt_regs sampled;
    } registers;
    assert_int_equal(ptrace(PTRACE_GETREGS, subject->pid, NULL, &registers.all), 0);
    AUTO_CLOSE int folder = proc_open_process((uint32_t)subject->pid);
    AUTO_CLOSE int memory = openat(folder, "mem", O_RDONLY);
    struct snapshot snapshot = {registers.sampled.rsp - RED_ZONE_BYTES, .bytes = bytes, .windows = windows};
    snapshot.size = (uint64_t)MAX(pread(memory, bytes, sizeof bytes, (off_t)snapshot.start), 0);
    for (;;) {
        subject->ours.depth = 0;
        locator_begin_ring(subject->locator, true);
        enum stack_outcome outcome = unwind_snapshot(subject->locator, &registers.sampled,
                                                     first_frame_of(subject->pid), &snapshot, &subject->ours);
        if (locator_must_wait(subject->locator)) {
            g_usleep(1000);
            locator_select(subject->locator, processes_find(subject->processes, (uint32_t)subject->pid),
                           clock_now());
            continue;
        }
        if (outcome != STACK_BEYOND_SNAPSHOT || snapshot.window_count == WINDOWS_MAX)
            return outcome;
        struct stack_window *window = &windows[snapshot.window_count++];
        window->address = snapshot.lacked / PAGE_BYTES * PAGE_BYTES;
        if (pread(memory, window->bytes, PAGE_BYTES, (off_t)window->address) != PAGE_BYTES)
            return outcome;
    }
}

/* Stops at a frame without unwind data, from where libdw would guess. */
static int take_frame(Dwfl_Frame *frame, void *context)
{
    struct subject *subject = context;
    Dwarf_Addr address = 0;
    Dwarf_Addr bias = 0;
    bool interrupted = false;
    if (!dwfl_frame_pc(frame, &address, &interrupted))
        return DWARF_CB_ABORT;
    address -= !interrupted;
    Dwarf_CFI *table = dwfl_module_eh_cfi(dwfl_addrmodule(subject->reference, address), &bias);
    Dwarf_Frame *rule = NULL;
    if (!table || dwarf_cfi_addrframe(table, address - bias, &rule) != 0)
        return DWARF_CB_ABORT;
    free(rule);
    stack_push(&subject->theirs, 0, address - bias);
    return DWARF_CB_OK;
}

static void read_mappings(struct subject *subject)
{
    static const Dwfl_Callbacks callbacks = {dwfl_linux_proc_find_elf, dwfl_build_id_find_debuginfo, NULL,
                                             NULL};
    processes_begin_loss(subject->processes, clock_now());
    processes_end_loss(subject->processes);
    locator_select(subject->locator, processes_find(subject->processes, (uint32_t)subject->pid), clock_now());
    dwfl_end(subject->reference);
    subject->reference = dwfl_begin(&callbacks);
    assert_int_equal(dwfl_linux_proc_report(subject->reference, subject->pid), 0);
    assert_int_equal(dwfl_report_end(subject->reference, NULL, NULL), 0);
    assert_int_equal(dwfl_linux_proc_attach(subject->reference, subject->pid, true), 0);
}

static void compare(struct subject *subject)
{
    enum stack_outcome outcome = unwind_ours(subject);
    subject->theirs.depth = 0;
    int failed = dwfl_getthread_frames(subject->reference, subject->pid, take_frame, subject);
    /* Wherever libdw gets with unwind data alone, we get too. */
    assert_in_range(subject->theirs.depth, 0, subject->ours.depth);
    for (uint32_t i = 0; i < subject->theirs.depth; i++)
        assert_int_equal(subject->ours.frames[i].address, subject->theirs.frames[i].address);
    subject->compared++;
    subject->identical +=
        outcome == STACK_COMPLETE && !failed && subject->theirs.depth == subject->ours.depth;
}

/* The command must run until it is killed. */
static void check_command(struct subject *subject, const char *command)
{
    g_auto(GStrv) words = NULL;
    assert_true(g_shell_parse_argv(command, NULL, &words, NULL));
    assert_true(g_spawn_async(NULL, words, NULL, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL, NULL,
                              NULL, &subject->pid, NULL));
    uint32_t pid = (uint32_t)subject->pid;
    assert_int_equal(ptrace(PTRACE_SEIZE, subject->pid, NULL, (long)PTRACE_O_EXITKILL), 0);
    processes_add_thread(subject->processes, &(struct process_ids){pid, pid, pid, 0}, 0, 0);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (uint64_t moment = 1; subject->identical < MOMENTS * STEPS_PER_MOMENT; moment++) {
        assert_in_range(moment, 1, 20 * MOMENTS);
        g_usleep((gulong)g_rand_int_range(random, 0, LONGEST_RUN_US));
        assert_int_equal(ptrace(PTRACE_INTERRUPT, subject->pid, NULL, NULL), 0);
        await_stop(subject);
        read_mappings(subject);
        for (int step = 0; step < STEPS_PER_MOMENT; step++) {
            compare(subject);
            resume(subject, PTRACE_SINGLESTEP);
            await_stop(subject);
        }
        resume(subject, PTRACE_CONT);
    }
    print_message("%u stacks agree, %u of them down to the entry point\n", subject->compared,
                  subject->identical);
}

static void test_perl(void **state)
{
    check_command(*state, "/usr/bin/perl -MPOSIX -e 'for (;;) { $h{$i++ % 999} = join q(,), "
                          "sort { $a <=> $b } POSIX::strftime(q(%c), gmtime $i) =~ /(\\d)/g }'");
}

static void test_python(void **state)
{
    check_command(*state, "/usr/bin/python3 -c 'import decimal, json, time, zlib\nwhile True: "
                          "zlib.compress(json.dumps([str(decimal.Decimal(time.time()).sqrt())]).encode())'");
}

static void test_unusual_frames(void **state)
{
    g_autoptr(GString) command = g_string_new(BUILD_DIR "/workloads/stack_shapes 0.005");
    for (int i = 0; i < 500; i++)
        g_string_append(command, " in_signal on_alternate_stack realigned with_alloca recursion large_frames"
                                 " in_vdso through_plt in_kernel");
    check_command(*state, command->str);
}

int main(void)
{
    g_unsetenv("DEBUGINFOD_URLS");
    if (!proc_init(NULL))
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_perl, create_subject, end_subject),
        cmocka_unit_test_setup_teardown(test_python, create_subject, end_subject),
        cmocka_unit_test_setup_teardown(test_unusual_frames, create_subject, end_subject),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

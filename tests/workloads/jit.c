/* jit MAP_KIND [SECONDS]: runs generated code between two compiled functions, and describes it in a perf map.
 */
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "workload.h"

/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
static const uint8_t machine_code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};

enum {
    STRANGER = 4711
};

static long long duration_ns;

/* As in any runtime, the functions next to generated code keep a frame pointer. */
#define KEEP_FRAME_POINTER() __asm__ volatile("" : : "r"(__builtin_frame_address(0)))

FRAME static void work(void)
{
    KEEP_FRAME_POINTER();
    for (long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + duration_ns;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        SPIN(200000)
}

/* Like V8's built-in routines, it has a frame pointer and no unwind data. */
void builtin(void (*callee)(void), void *code);
__asm__(".text\n.type builtin, @function\nbuiltin:\n"
        "push %rbp; mov %rsp, %rbp; call *%rsi; pop %rbp; ret\n"
        ".size builtin, . - builtin");

FRAME static void enter(void *code)
{
    KEEP_FRAME_POINTER();
    builtin(work, code);
}

static void write_map(const char *kind, const void *code)
{
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    if (strcmp(kind, "symlink") == 0)
        CHECK(symlink("/tmp/elsewhere", path) == 0);
    FILE *map = fopen(path, "w");
    CHECK(map);
    if (strcmp(kind, "malformed") == 0)
        for (uint32_t i = 0, noise = 1; i < 1000000; i++, noise = noise * 1664525 + 1013904223)
            fputc((int)(noise >> 24), map);
    else if (strcmp(kind, "elsewhere") == 0)
        fprintf(map, "1000 10 Script::start\n");
    else
        fprintf(map, "%jx %zx %s%s", (uintmax_t)(uintptr_t)code, sizeof machine_code,
                strcmp(kind, "parents") == 0 ? "Script::replaced" : "Script::run hot.js:7",
                strcmp(kind, "unterminated") == 0 ? "" : "\n");
    CHECK(fclose(map) == 0);
    if (strcmp(kind, "foreign") == 0)
        CHECK(chown(path, STRANGER, STRANGER) == 0);
    if (strcmp(kind, "stale") == 0)
        CHECK(utimensat(-1, path, (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0);
}

/* Only the child returns. */
static void continue_in_child(void)
{
    pid_t child = fork();
    if (child == 0)
        return;
    CHECK(child > 0 && waitpid(child, NULL, 0) == child);
    exit(0);
}

/* False when the map that should count is already there. */
static bool set_scene(const char *kind, void *code)
{
    bool inherits = strcmp(kind, "inherited") == 0;
    if (inherits || strcmp(kind, "forked") == 0) {
        write_map(inherits ? "valid" : "parents", code);
        continue_in_child();
    }
    return !inherits && strcmp(kind, "absent") != 0;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(
            2,
            "usage: jit valid|absent|stale|symlink|foreign|malformed|unterminated|rewritten|forked|inherited "
            "[SECONDS]");
    duration_ns = seconds_as_ns(argc > 2 ? argv[2] : "0.3");
    void *code = mmap(NULL, sizeof machine_code, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, machine_code, sizeof machine_code);
    CHECK(mprotect(code, sizeof machine_code, PROT_READ | PROT_EXEC) == 0);
    if (strcmp(argv[1], "rewritten") == 0) {
        write_map("elsewhere", code);
        enter(code);
        sleep(1);
    }
    if (set_scene(argv[1], code))
        write_map(argv[1], code);
    wait_at_gate();
    printf("jit pid=%d\n", getpid());
    enter(code);
    return 0;
}

/* The input is a binary, and also the stack that is unwound by its tables. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "fuzzer.h"
#include "sandbox/sandbox.h"
#include "symbols/unwinder.h"

enum {
    PID = TID_LIMIT, /* nobody's */
    CODE = 0x400000,
    STACK = 0x800000,
    STACK_WORDS = 512,
    LEAVES = 256,
};

/* The fuzzer must see what the jobs do, so they run here. */
GBytes *sandbox_run(const struct sandbox_call *call, G_GNUC_UNUSED GError **error)
{
    g_autoptr(GBytes) request = g_bytes_new(call->request, call->request_size);
    return call->job->run(request, call->access.files);
}

static void close_file(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const struct binary *binary, int file)
{
    io_close(&file);
}

static void ignore(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const struct binary *binary)
{
}

static void unwind_from(struct locator *locator, uint64_t ip, const uint64_t *words)
{
    static struct stack stack;
    struct snapshot snapshot = {STACK, (uint64_t)STACK_WORDS * WORD_BYTES, .bytes = (const uint8_t *)words};
    struct pt_regs registers = {.rip = ip, .rcx = ip, .rsp = STACK + 128, .rbp = STACK + 256, .rbx = STACK};
    stack.depth = 0;
    unwind_snapshot(locator, &registers, 0, &snapshot, &stack);
    g_assert(stack.depth >= 1 && stack.depth <= USER_DEPTH_MAX);
    stack.depth = 0;
    unwind_pointer_chain(locator, &(struct pointer_leaf){ip, 0, {words[0], words[1]}}, false, words, 16,
                         &stack);
    g_assert(stack.depth >= 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The locator's cache is large, and ids are never reused, so these stay. */
    static struct binaries *binaries;
    static struct locator *locator;
    if (!binaries) {
        binaries = binaries_new(&(struct binary_observer){close_file, ignore, NULL}, 4);
        locator = locator_new(binaries);
    }
    if (size < 2)
        return 0;
    AUTO_CLOSE int file = memfd_create("input", MFD_CLOEXEC);
    bool written = io_write_at(file, data, size, 0);
    g_assert(written);
    struct binary *binary =
        binaries_get_found(binaries, &(struct mapping_report){.path = "input"}, &(struct binary_origin){0});
    binary->rules = unwind_table_new(file, "input");
    if (binary->rules)
        unwind_table_request_rows(binary->rules, file);
    while (binary->rules && unwind_table_expects_rows(binary->rules))
        g_usleep(100);
    struct process process = {.ids.visible_pid = PID};
    address_space_init(&process.space, binaries);
    address_space_map(&process.space, &(struct mapping){CODE, CODE + size, .binary = binary});
    locator_select(locator, &process, 0);

    /* Arbitrary words would lead nowhere, so each points into the code or the stack. */
    uint64_t words[STACK_WORDS];
    for (size_t i = 0; i < STACK_WORDS; i++) {
        uint64_t number = (uint64_t)data[2 * i % size] << 8 | data[(2 * i + 1) % size];
        words[i] = number % 4 == 1 ? STACK + number % STACK_WORDS * WORD_BYTES : CODE + (number + i) % size;
    }
    for (uint64_t offset = 0; offset < size; offset += size / LEAVES + 1)
        unwind_from(locator, CODE + offset, words);
    address_space_clear(&process.space);
    return 0;
}

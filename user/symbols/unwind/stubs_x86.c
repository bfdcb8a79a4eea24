#include <unistd.h>

#include "symbols/unwind/stubs.h"

enum {
    STUBS_MAX = 256,
    CODE_BYTES = 96,
    ARRAY_ENTRIES_MAX = 16,
    PLT_ENTRY_BYTES = 16,
    PLT_PUSH_END = 11,
};

enum stub_kind {
    STUB_NO_FRAME,
    STUB_ALIGNED,     /* one word of padding */
    STUB_FRAME_SAVED, /* one word: the caller's frame pointer */
    STUB_LAZY_PLT,
};

/* The first one that holds an address counts. */
struct stub_rule {
    uint64_t start;
    uint64_t end;
    enum stub_kind kind;
};

struct stub_code {
    uint64_t address;
    uint8_t bytes[CODE_BYTES];
};

GArray *stubs_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct stub_rule));
}

static void add(GArray *stubs, uint64_t start, uint64_t end, enum stub_kind kind)
{
    struct stub_rule stub = {start, end, kind};
    if (stubs->len < STUBS_MAX)
        g_array_append_val(stubs, stub);
}

/* Zeros where the file has no code. */
static struct stub_code read_code(int file, const GArray *segments, uint64_t address)
{
    struct stub_code code = {.address = address};
    for (guint i = 0; i < segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(segments, GElf_Phdr, i);
        uint64_t offset = address - segment->p_vaddr;
        if (offset < segment->p_filesz &&
            pread(file, code.bytes, CODE_BYTES, (off_t)(segment->p_offset + offset)) > 0)
            break;
    }
    return code;
}

/* Moves *at past the instructions if they are there. '?' stands for a byte of an operand. */
static bool skip(const struct stub_code *code, size_t *at, const char *instructions)
{
    size_t end = *at;
    for (const char *byte = instructions; *byte; byte++, end++)
        if (end >= CODE_BYTES || (*byte != '?' && code->bytes[end] != (uint8_t)*byte))
            return false;
    *at = end;
    return true;
}

static size_t past_landing_pad(const struct stub_code *code)
{
    size_t at = 0;
    skip(code, &at, "\xf3\x0f\x1e\xfa");
    return at;
}

/* glibc's _init and _fini: sub $8,%rsp; any calls that the linker gathered; add $8,%rsp; ret */
static void add_init(GArray *stubs, const struct stub_code *code, uint64_t size)
{
    const char *epilogue = "\x48\x83\xc4\x08\xc3";
    size_t body = past_landing_pad(code);
    size_t end = size - strlen(epilogue);
    if (skip(code, &body, "\x48\x83\xec\x08") && skip(code, &end, epilogue)) {
        add(stubs, code->address + body, code->address + size - 1, STUB_ALIGNED);
        add(stubs, code->address, code->address + size, STUB_NO_FRAME);
    }
    add(stubs, code->address, code->address + 1, STUB_NO_FRAME);
}

/* gcc's __do_global_dtors_aux, which runs all the destructors of a library or program. */
static void add_destructor_caller(GArray *stubs, const struct stub_code *code)
{
    size_t at = past_landing_pad(code);
    /* cmpb $0,done; jne; push %rbp */
    if (!skip(code, &at, "\x80\x3d?????\x75?\x55"))
        return;
    size_t body = at;
    /* mov %rsp,%rbp, alone or amid an optional call of __cxa_finalize */
    if (!skip(code, &at, "\x48\x89\xe5") &&
        !skip(code, &at, "\x48\x83\x3d?????\x48\x89\xe5\x74\x0c\x48\x8b\x3d????\xe8????"))
        return;
    /* call; movb $1,done; pop %rbp; ret */
    if (!skip(code, &at, "\xe8????\xc6\x05????\x01\x5d\xc3"))
        return;
    add(stubs, code->address + body, code->address + at - 1, STUB_FRAME_SAVED);
    add(stubs, code->address, code->address + at, STUB_NO_FRAME);
}

/* Each of these functions begins without a frame, and often with a page fault. */
static void add_function_array(GArray *stubs, int file, const GArray *segments, const GElf_Shdr *header)
{
    uint64_t functions[ARRAY_ENTRIES_MAX];
    ssize_t bytes = pread(file, functions, MIN(sizeof functions, header->sh_size), (off_t)header->sh_offset);
    for (ssize_t i = 0; i < bytes / WORD_BYTES; i++) {
        struct stub_code code = read_code(file, segments, functions[i]);
        add_destructor_caller(stubs, &code);
        add(stubs, code.address, code.address + past_landing_pad(&code) + 1, STUB_NO_FRAME);
    }
}

void stubs_add_section(GArray *stubs, int file, const GArray *segments, const char *name,
                       const GElf_Shdr *header)
{
    uint64_t end = header->sh_addr + header->sh_size;
    if (stubs->len == STUBS_MAX)
        return;
    if (g_str_equal(name, ".plt")) {
        add(stubs, header->sh_addr + PLT_ENTRY_BYTES, end, STUB_LAZY_PLT);
    } else if (g_str_has_prefix(name, ".plt.") || g_str_equal(name, ".iplt")) {
        add(stubs, header->sh_addr, end, STUB_NO_FRAME);
    } else if (g_str_equal(name, ".init") || g_str_equal(name, ".fini")) {
        struct stub_code code = read_code(file, segments, header->sh_addr);
        add_init(stubs, &code, header->sh_size);
    } else if (header->sh_type == SHT_INIT_ARRAY || header->sh_type == SHT_FINI_ARRAY) {
        add_function_array(stubs, file, segments, header);
    }
}

struct rule frameless_rule(enum rule_kind kind, int pushed_words)
{
    return (struct rule){
        .kind = kind,
        .frame_register = REGISTER_SP,
        .frame_offset = (1 + pushed_words) * WORD_BYTES,
        .saved_at[SAVED_IP] = -1,
    };
}

void stubs_list(const GArray *stubs, GArray *ranges)
{
    for (guint i = 0; i < stubs->len; i++) {
        const struct stub_rule *stub = &g_array_index(stubs, struct stub_rule, i);
        g_array_append_val(ranges, ((struct frame_range){stub->start, stub->end}));
    }
}

struct rule stubs_rule(const GArray *stubs, uint64_t address)
{
    for (guint i = 0; i < stubs->len; i++) {
        const struct stub_rule *stub = &g_array_index(stubs, struct stub_rule, i);
        if (address < stub->start || address >= stub->end)
            continue;
        if (stub->kind == STUB_LAZY_PLT)
            return frameless_rule(RULE_SIMPLE, (address - stub->start) % PLT_ENTRY_BYTES >= PLT_PUSH_END);
        struct rule rule = frameless_rule(RULE_SIMPLE, stub->kind != STUB_NO_FRAME);
        if (stub->kind == STUB_FRAME_SAVED)
            rule.saved_at[SAVED_FP] = -2;
        return rule;
    }
    return (struct rule){.kind = RULE_NONE};
}

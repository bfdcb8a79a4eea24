/*
 * Every instruction has the same size, and few change the frame. So the rules come from following the code.
 * That also serves the vDSO, which the kernel builds without unwind data.
 */
#include <dwarf.h>
#include <unistd.h>

#include "symbols/elf/encoding_arm64.h"
#include "symbols/unwind/stubs.h"

enum {
    STUBS_MAX = 512,
    FUNCTION_INSTRUCTIONS = 64,
    VDSO_INSTRUCTIONS = 4096,
    ARRAY_ENTRIES_MAX = 16,
    FRAME_MAX_BYTES = 1 << 20,
    SIGNAL_REGISTERS_OFFSET = 312, /* past the siginfo and the start of the ucontext */
};

#define MOV_X8_SIGRETURN 0xd2801168U
#define SVC 0xd4000001U

/* The first one that holds an address counts. */
struct stub_rule {
    uint64_t start;
    uint64_t end;
    struct rule rule;
};

struct stub_code {
    uint64_t address;
    size_t count;
    uint32_t *instructions;
    struct rule *rules; /* before each instruction; RULE_NONE where no path has led */
    GArray *pending;    /* indexes */
};

GArray *stubs_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct stub_rule));
}

struct rule frameless_rule(enum rule_kind kind, int pushed_words)
{
    return (struct rule){
        .kind = kind, .frame_register = REGISTER_SP, .frame_offset = pushed_words * WORD_BYTES};
}

/* The kernel stores the registers in DWARF's order. */
static struct rule signal_frame_rule(void)
{
    static Dwarf_Op places[REGISTER_COUNT];
    static struct general_rule general;
    static gsize is_made;
    if (g_once_init_enter(&is_made)) {
        for (unsigned number = 0; number < REGISTER_COUNT; number++) {
            places[number] = (Dwarf_Op){.atom = DW_OP_breg0 + REGISTER_SP,
                                        .number = SIGNAL_REGISTERS_OFFSET + number * WORD_BYTES};
            general.registers[number] = (struct expression){&places[number], 1};
        }
        general.frame_address = general.registers[0];
        general.is_signal_frame = true;
        g_once_init_leave(&is_made, 1);
    }
    return (struct rule){.kind = RULE_GENERAL, .general = &general};
}

static void add(GArray *stubs, uint64_t start, uint64_t end, struct rule rule)
{
    struct stub_rule *last = stubs->len ? &g_array_index(stubs, struct stub_rule, stubs->len - 1) : NULL;
    struct stub_rule stub = {start, end, rule};
    if (last && last->end == start && last->rule.kind == rule.kind &&
        last->rule.frame_offset == rule.frame_offset &&
        memcmp(last->rule.saved_at, rule.saved_at, sizeof rule.saved_at) == 0)
        last->end = end;
    else if (stubs->len < STUBS_MAX)
        g_array_append_val(stubs, stub);
}

/* False when the stack pointer is no longer known. */
static bool change_frame(struct rule *rule, uint32_t instruction)
{
    if (adjusts_stack_pointer(instruction)) {
        int32_t bytes = (int32_t)field(instruction, 10, 12) << (12 * field(instruction, 22, 1));
        rule->frame_offset += field(instruction, 30, 1) ? bytes : -bytes;
    } else if (sets_stack_pointer(instruction)) {
        return false;
    }
    struct stack_access access = stack_access_of(instruction);
    int32_t words = (access.offset - rule->frame_offset) / WORD_BYTES;
    for (unsigned n = 0; n < access.count; n++, words++)
        for (int i = 0; i < SAVED_COUNT; i++)
            if (saved_registers[i] == access.registers[n] && (access.loads || !rule->saved_at[i]))
                rule->saved_at[i] = access.loads ? 0 : words;
    rule->frame_offset -= access.movement;
    return rule->frame_offset >= 0 && rule->frame_offset < FRAME_MAX_BYTES;
}

static void reach(struct stub_code *code, size_t index, struct rule rule)
{
    if (index < code->count && code->rules[index].kind == RULE_NONE) {
        code->rules[index] = rule;
        g_array_append_val(code->pending, index);
    }
}

static bool follow_instruction(struct stub_code *code, size_t index)
{
    uint32_t instruction = code->instructions[index];
    struct rule rule = code->rules[index];
    struct branch branch = branch_of(instruction);
    if (branch.kind == BRANCH_NONE && !change_frame(&rule, instruction))
        return false;
    if (branch.distance)
        reach(code, index + (size_t)branch.distance,
              branch.kind == BRANCH_CALL ? frameless_rule(RULE_SIMPLE, 0) : rule);
    bool calls = branch.kind == BRANCH_CALL || branch.kind == BRANCH_COMPUTED_CALL;
    bool ends = branch.kind == BRANCH_ALWAYS || branch.kind == BRANCH_COMPUTED ||
                branch.kind == BRANCH_RETURN || branch.kind == BRANCH_TRAP;
    if (!ends && (!calls || rule.saved_at[SAVED_IP]))
        reach(code, index + 1, rule);
    return true;
}

/* False when some path could not be followed to its end. */
static bool follow_function(struct stub_code *code, size_t entry)
{
    bool complete = true;
    reach(code, entry, frameless_rule(RULE_SIMPLE, 0));
    for (guint i = 0; i < code->pending->len; i++)
        complete &= follow_instruction(code, g_array_index(code->pending, size_t, i));
    g_array_set_size(code->pending, 0);
    return complete;
}

/* Empty where the file has no code. */
static struct stub_code code_read(int file, const GArray *segments, uint64_t address, size_t count)
{
    struct stub_code code = {address, 0, g_new(uint32_t, count), g_new0(struct rule, count),
                             g_array_new(FALSE, FALSE, sizeof(size_t))};
    for (guint i = 0; i < segments->len && !code.count; i++) {
        const GElf_Phdr *segment = &g_array_index(segments, GElf_Phdr, i);
        uint64_t offset = address - segment->p_vaddr;
        if (offset >= segment->p_filesz)
            continue;
        ssize_t bytes =
            pread(file, code.instructions, count * INSTRUCTION_BYTES, (off_t)(segment->p_offset + offset));
        code.count = (size_t)MAX(bytes, 0) / INSTRUCTION_BYTES;
    }
    return code;
}

/* Frees the code. */
static void add_code(GArray *stubs, struct stub_code *code)
{
    for (size_t i = 0; i < code->count; i++) {
        uint64_t address = code->address + i * INSTRUCTION_BYTES;
        if (code->rules[i].kind != RULE_NONE)
            add(stubs, address, address + INSTRUCTION_BYTES, code->rules[i]);
    }
    g_free(code->instructions);
    g_free(code->rules);
    g_array_unref(code->pending);
}

static void add_function(GArray *stubs, int file, const GArray *segments, uint64_t address)
{
    struct stub_code code = code_read(file, segments, address, FUNCTION_INSTRUCTIONS);
    follow_function(&code, 0);
    add_code(stubs, &code);
}

/* The vDSO is the small library with the code that signal handlers return to. */
static void add_vdso(GArray *stubs, int file, const GArray *segments, const GElf_Shdr *text)
{
    if (text->sh_addr >= PAGE_BYTES || text->sh_size / INSTRUCTION_BYTES > VDSO_INSTRUCTIONS)
        return;
    struct stub_code code = code_read(file, segments, text->sh_addr, text->sh_size / INSTRUCTION_BYTES);
    bool is_vdso = false;
    for (size_t i = 1; i + 1 < code.count && !is_vdso; i++) {
        const uint32_t *at = &code.instructions[i];
        is_vdso = at[-1] == NOP && at[0] == MOV_X8_SIGRETURN && at[1] == SVC;
        if (is_vdso)
            code.rules[i - 1] = code.rules[i] = code.rules[i + 1] = signal_frame_rule();
    }
    /* It has no jump tables, so the first instruction that no path leads to begins a function. */
    for (size_t i = 0; is_vdso && i < code.count; i++)
        if (code.instructions[i] != NOP && !follow_function(&code, i))
            break;
    add_code(stubs, &code);
}

void stubs_add_section(GArray *stubs, int file, const GArray *segments, const char *name,
                       const GElf_Shdr *header)
{
    uint64_t end = header->sh_addr + header->sh_size;
    if (stubs->len == STUBS_MAX)
        return;
    if (g_str_equal(name, ".plt")) {
        /* In a static program it has no header, and this finds an ordinary entry. */
        add_function(stubs, file, segments, header->sh_addr);
        add(stubs, header->sh_addr, end, frameless_rule(RULE_SIMPLE, 0));
    } else if (g_str_equal(name, ".iplt")) {
        add(stubs, header->sh_addr, end, frameless_rule(RULE_SIMPLE, 0));
    } else if (g_str_equal(name, ".init") || g_str_equal(name, ".fini")) {
        add_function(stubs, file, segments, header->sh_addr);
    } else if (g_str_equal(name, ".text")) {
        add_vdso(stubs, file, segments, header);
    } else if (header->sh_type == SHT_INIT_ARRAY || header->sh_type == SHT_FINI_ARRAY) {
        uint64_t functions[ARRAY_ENTRIES_MAX];
        ssize_t bytes =
            pread(file, functions, MIN(sizeof functions, header->sh_size), (off_t)header->sh_offset);
        for (ssize_t i = 0; i < bytes / WORD_BYTES; i++)
            add_function(stubs, file, segments, functions[i]);
    }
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
        if (stub->start <= address && address < stub->end)
            return stub->rule;
    }
    return (struct rule){.kind = RULE_NONE};
}

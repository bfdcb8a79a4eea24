#include "features/mpi/getters.h"

#include <capstone.h>
#include <glib.h>
#include <string.h>

/* Instructions as Capstone prints them. A register's name is captured without its width. */
#ifdef __aarch64__
#define ARCHITECTURE CS_ARCH_ARM64, CS_MODE_ARM
#define LOAD_MEMBER "^ldr w(\\d+), \\[x(\\d+), #(\\w+)\\]$"
#define LOAD_POINTER "^ldr x(\\d+), \\[x(\\d+), #(\\w+)\\]$"
#define STORE "^str w(\\d+), \\[x\\d+\\]$"
#define WRITE "^(?!st|cmp|tst|cb|tb)\\w+ [wx](\\d+),"
#define LEAVE "^(b|bl|br|blr|ret)( |$)"
#else
#define ARCHITECTURE CS_ARCH_X86, CS_MODE_64
#define BASE "\\[r(?!sp|ip)(\\w+) \\+ (\\w+)\\]$"
#define LOAD_MEMBER "^mov [er]([a-z]{2}|\\d+)d?, dword ptr " BASE
#define LOAD_POINTER "^mov r(\\w+), qword ptr " BASE
#define STORE "^mov dword ptr \\[r(?!sp)\\w+\\], [er]([a-z]{2}|\\d+)d?$"
#define WRITE "^(?!cmp|test|push)\\w+ [er]([a-z]{2}|\\d+)[dwb]?(,|$)"
#define LEAVE "^(jmp|call|ret)( |$)"
#endif

/* What a register was loaded with. */
struct loaded {
    bool is_pointer;
    uint32_t offset;
    uint32_t outer_offset;
};

/* The captures, from 1 on; or NULL. */
static GStrv match(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) found = NULL;
    return g_regex_match(regex, text, 0, &found) ? g_match_info_fetch_all(found) : NULL;
}

static bool follow_load(GHashTable *registers, const char *text, bool is_pointer)
{
    g_auto(GStrv) parts = match(is_pointer ? LOAD_POINTER : LOAD_MEMBER, text);
    if (!parts)
        return false;
    const struct loaded *base = g_hash_table_lookup(registers, parts[2]);
    struct loaded loaded = {is_pointer, (uint32_t)g_ascii_strtoull(parts[3], NULL, 0),
                            base && base->is_pointer ? base->offset : 0};
    g_hash_table_insert(registers, g_strdup(parts[1]), g_memdup2(&loaded, sizeof loaded));
    return true;
}

static void follow(struct getter *getter, GHashTable *registers, const char *text)
{
    if (follow_load(registers, text, false) || follow_load(registers, text, true))
        return;
    g_auto(GStrv) stored = match(STORE, text);
    const struct loaded *value = stored ? g_hash_table_lookup(registers, stored[1]) : NULL;
    if (value && !value->is_pointer) {
        getter->is_ambiguous |= getter->matches++ && getter->offset != value->offset;
        getter->offset = value->offset;
        getter->outer_offset = value->outer_offset;
    }
    g_auto(GStrv) written = match(WRITE, text);
    if (written)
        g_hash_table_remove(registers, written[1]);
    if (g_regex_match_simple(LEAVE, text, 0, 0))
        g_hash_table_remove_all(registers);
}

void getter_search(struct getter *getter, const uint8_t *code, size_t size, uint64_t address)
{
    csh capstone = 0;
    if (cs_open(ARCHITECTURE, &capstone) != CS_ERR_OK)
        return;
    g_autoptr(GHashTable) registers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    cs_insn *instruction = cs_malloc(capstone);
    while (cs_disasm_iter(capstone, &code, &size, &address, instruction)) {
        g_autofree char *text = g_strconcat(instruction->mnemonic, " ", instruction->op_str, NULL);
        follow(getter, registers, text);
    }
    cs_free(instruction, 1);
    cs_close(&capstone);
}

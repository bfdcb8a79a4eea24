/* /proc/kallsyms gives starts only, several names for some, and modules out of order. */
#include <glib.h>
#include <stdlib.h>
#include <string.h>

#include "symbols/elf/symbols.h"

#define CFI_PREFIX "__cfi_"

enum {
    LARGEST_FUNCTION = 256 * 1024,
    LARGEST_CFI_PREAMBLE = 64,
    NAME_CHUNK_SIZE = 256 * 1024,
};

/* In order of preference among the labels of one address. */
enum label_kind {
    LABEL_GLOBAL,
    LABEL_LOCAL,
    LABEL_WEAK,
    LABEL_CFI_PREAMBLE, /* checks an indirect call, then runs into its function */
    LABEL_BOUNDARY,     /* padding or a section's edge: it only ends the function before it */
};

struct kernel_label {
    uint64_t address;
    const char *name;
    const char *module;
    enum label_kind kind;
};

static bool is_boundary(const char *name)
{
    static const char *const edges[] = {"_text",      "_stext",     "_etext",
                                        "_sinittext", "_einittext", "__pi__text"};
    if (name[0] != '_')
        return name[0] == '$' || g_str_has_prefix(name, ".L");
    if (g_str_has_prefix(name, "__pfx_"))
        return true;
    if (!strstr(name, "text"))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(edges); i++)
        if (strcmp(name, edges[i]) == 0)
            return true;
    return g_str_has_suffix(name, "_text_start") || g_str_has_suffix(name, "_text_end");
}

static enum label_kind classify(char type, const char *name)
{
    if (is_boundary(name))
        return LABEL_BOUNDARY;
    if (g_str_has_prefix(name, CFI_PREFIX))
        return LABEL_CFI_PREAMBLE;
    if (type == 'T')
        return LABEL_GLOBAL;
    return type == 't' ? LABEL_LOCAL : LABEL_WEAK;
}

/* "ADDRESS TYPE NAME", then perhaps a tab and "[MODULE]". False for anything but code. */
static bool parse_label(char *line, GStringChunk *strings, struct kernel_label *label)
{
    char *at = line;
    for (label->address = 0; g_ascii_isxdigit(*at); at++)
        label->address = label->address << 4 | (uint64_t)(*at <= '9' ? *at - '0' : (*at | 0x20) - 'a' + 10);
    if (at == line || at[0] != ' ' || !at[1] || !strchr("tTwW", at[1]) || at[2] != ' ')
        return false;
    char type = at[1];
    char *name = at + 3;
    size_t length = strcspn(name, " \t\n");
    if (length == 0)
        return false;

    label->module = "";
    char *bracket = strchr(name + length, '[');
    if (bracket) {
        bracket[1 + strcspn(bracket + 1, "]\n")] = '\0';
        label->module = g_string_chunk_insert_const(strings, bracket + 1);
    }
    name[MIN(length, SYMBOL_NAME_MAX)] = '\0';
    label->kind = classify(type, name);
    label->name = label->kind <= LABEL_WEAK ? g_string_chunk_insert(strings, name) : "";
    return true;
}

/* A system call without arguments has one body under the names of all its ABIs. */
static size_t obscurity(const char *name)
{
    if (g_str_has_prefix(name, "__x64_sys_") || g_str_has_prefix(name, "__arm64_sys_"))
        return 0;
    return strspn(name, "_");
}

static bool is_better_alias(const struct kernel_label *a, const struct kernel_label *b)
{
    /* A weak name is often a stub shared with others, so it loses even to an obscure one. */
    if (a->kind != b->kind && MAX(a->kind, b->kind) >= LABEL_WEAK)
        return a->kind < b->kind;
    if (obscurity(a->name) != obscurity(b->name))
        return obscurity(a->name) < obscurity(b->name);
    if (a->kind != b->kind)
        return a->kind < b->kind;
    if (strlen(a->name) != strlen(b->name))
        return strlen(a->name) < strlen(b->name);
    return strcmp(a->name, b->name) < 0;
}

static int compare_addresses(const void *left, const void *right)
{
    const struct kernel_label *a = left;
    const struct kernel_label *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* The kernel's own symbols come first, and are in order already. */
static void sort_modules(struct kernel_label *labels, guint count)
{
    guint first = 0;
    while (first < count && !labels[first].module[0])
        first++;
    if (first < count)
        qsort(labels + first, count - first, sizeof *labels, compare_addresses);
}

static void keep_best_aliases(GArray *array)
{
    struct kernel_label *labels = (struct kernel_label *)array->data;
    guint kept = 0;
    for (guint i = 0; i < array->len; i++) {
        if (!kept || labels[kept - 1].address != labels[i].address)
            labels[kept++] = labels[i];
        else if (is_better_alias(&labels[i], &labels[kept - 1]))
            labels[kept - 1] = labels[i];
    }
    g_array_set_size(array, kept);
}

bool kernel_code_stands_alone(const char *module)
{
    return strcmp(module, "bpf") == 0 || g_str_has_prefix(module, "__builtin__");
}

/* 0 where the gap may be free memory, which code loaded later can take. */
static uint64_t size_up_to(const struct kernel_label *label, const struct kernel_label *next)
{
    bool allocated_alone = kernel_code_stands_alone(label->module);
    uint64_t gap = next->address - label->address;
    return allocated_alone || gap > LARGEST_FUNCTION || strcmp(label->module, next->module) != 0 ? 0 : gap;
}

static void emit_functions(const struct kernel_label *labels, guint count, symbol_sink sink, void *context)
{
    for (guint i = 0; i < count; i++) {
        if (labels[i].kind > LABEL_WEAK)
            continue;
        struct symbol symbol = {
            .start = labels[i].address,
            .size = i + 1 < count ? size_up_to(&labels[i], &labels[i + 1]) : 0,
            .name = labels[i].name,
            .module = labels[i].module,
        };
        if (i > 0 && labels[i - 1].kind == LABEL_CFI_PREAMBLE &&
            symbol.start - labels[i - 1].address <= LARGEST_CFI_PREAMBLE) {
            symbol.size += symbol.size ? symbol.start - labels[i - 1].address : 0;
            symbol.start = labels[i - 1].address;
        }
        sink(context, &symbol);
    }
}

bool kernel_symbols_read(FILE *kallsyms, symbol_sink sink, void *context)
{
    g_autoptr(GStringChunk) strings = g_string_chunk_new(NAME_CHUNK_SIZE);
    g_autoptr(GArray) labels = g_array_new(FALSE, FALSE, sizeof(struct kernel_label));
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, kallsyms) > 0) {
        struct kernel_label label;
        if (parse_label(line, strings, &label) && label.address != 0)
            g_array_append_val(labels, label);
    }
    free(line);

    sort_modules((struct kernel_label *)labels->data, labels->len);
    keep_best_aliases(labels);
    emit_functions((struct kernel_label *)labels->data, labels->len, sink, context);
    return labels->len > 0;
}

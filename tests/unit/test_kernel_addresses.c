#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "symbols/elf/kernel_addresses.h"

enum {
    TRANSCRIPT_BYTES = 4096
};

struct layout {
    uint64_t kernel;
    uint64_t early_module;
    uint64_t late_module;
    uint64_t old_program;
    uint64_t new_program;
};

struct observer {
    struct symbol_table *table;
    GHashTable *origins; /* by the start of a piece */
    GString *numbers;    /* all that a journal would get */
};

static const struct layout usual = {0xffffffff81000000, 0xffffffffc0000000, 0xffffffffc0200000,
                                    0xffffffffc0400104, 0xffffffffc0600328};

static void keep(void *context, const struct symbol *piece, uint64_t origin)
{
    struct observer *observer = context;
    symbol_table_add(observer->table, piece);
    g_hash_table_insert(observer->origins, GSIZE_TO_POINTER(piece->start), GSIZE_TO_POINTER(origin));
    g_string_append_printf(observer->numbers, "%lx+%lx-%lx ", piece->start, piece->size, origin);
}

static void read_text(struct observer *observer, char *text)
{
    FILE *stream = fmemopen(text, strlen(text), "r");
    kernel_symbols_read_substituted(stream, keep, observer);
    fclose(stream);
    g_free(text);
}

static char *module_text(uint64_t start, const char *name)
{
    return g_strdup_printf("%lx t %s_open\t[%s]\n%lx t %s_read\t[%s]\n%lx t %s_last\t[%s]\n", start, name,
                           name, start + 0x400, name, name, start + 0x2000, name, name);
}

static char *first_text(const struct layout *layout)
{
    g_autofree char *module = module_text(layout->early_module, "early");
    return g_strdup_printf("%lx T startup\n%lx T schedule\n%lx T _etext\n%lx t init\n%lx T _einittext\n%s"
                           "%lx t bpf_prog_old\t[bpf]\n",
                           layout->kernel, layout->kernel + 0x1000, layout->kernel + 0x2000,
                           layout->kernel + 0x900000, layout->kernel + 0x900100, module, layout->old_program);
}

static char *describe(const struct observer *observer, const uint64_t *frames, size_t count)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        const struct symbol *symbol = symbol_table_find(observer->table, frames[i]);
        if (symbol)
            g_string_append_printf(text, "%s@%lx ", symbol->name,
                                   frames[i] - GPOINTER_TO_SIZE(g_hash_table_lookup(
                                                   observer->origins, GSIZE_TO_POINTER(symbol->start))));
        else
            g_string_append(text, "none ");
        g_string_append_printf(observer->numbers, "%lx ", frames[i]);
    }
    return g_strconcat(text->str, "| ", observer->numbers->str, NULL);
}

static char *frames_before_and_after_symbols(struct observer *observer, const struct layout *layout)
{
    uint64_t frames[16];
    size_t count = 0;
    frames[count++] = kernel_address_substitute(layout->kernel + 0xff0);
    read_text(observer, first_text(layout));
    kernel_symbol_substitute(&(struct symbol){layout->new_program, 0x40, "bpf_prog_new", "bpf"}, keep,
                             observer);
    const uint64_t sampled[] = {
        layout->kernel + 0x1001,      layout->kernel + 0x1800,     layout->kernel + 0x900010,
        layout->early_module + 0x410, layout->late_module + 0x410, layout->late_module + 0x2300,
        layout->old_program + 0x20,   layout->new_program + 0x20,  layout->new_program + 0x40};
    for (size_t i = 0; i < G_N_ELEMENTS(sampled); i++)
        frames[count++] = kernel_address_substitute(sampled[i]);
    read_text(observer, module_text(layout->late_module, "late"));
    frames[count++] = kernel_address_substitute(layout->late_module + 0x1000);
    frames[count++] = kernel_address_substitute(layout->late_module + 0x2800);
    return describe(observer, frames, count);
}

static char *a_module_replaced(struct observer *observer, const struct layout *layout)
{
    read_text(observer, first_text(layout));
    const uint64_t frames[] = {kernel_address_substitute(layout->early_module + 0x410),
                               kernel_address_substitute(0), kernel_address_substitute(UINT64_MAX)};
    read_text(observer, module_text(layout->early_module, "successor"));
    return describe(observer, frames, G_N_ELEMENTS(frames));
}

/* In a process of its own, since substitutes last. */
static char *transcript_of(char *(*scenario)(struct observer *, const struct layout *), struct layout layout)
{
    char *shared = mmap(NULL, TRANSCRIPT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0) {
        struct observer observer = {symbol_table_new(), g_hash_table_new(NULL, NULL), g_string_new(NULL)};
        _exit(g_strlcpy(shared, scenario(&observer, &layout), TRANSCRIPT_BYTES) >= TRANSCRIPT_BYTES);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    char *transcript = g_strdup(shared);
    munmap(shared, TRANSCRIPT_BYTES);
    return transcript;
}

static void assert_names(char *transcript, const char *expected)
{
    *strchr(transcript, '|') = '\0';
    assert_string_equal(transcript, expected);
    g_free(transcript);
}

static void frames_keep_their_names_and_offsets(void **state G_GNUC_UNUSED)
{
    assert_names(transcript_of(frames_before_and_after_symbols, usual),
                 "startup@ff0 schedule@1001 schedule@1800 init@900010 early_read@410 late_read@410 "
                 "late_last@2300 bpf_prog_old@20 bpf_prog_new@20 none late_read@1000 late_last@2800 ");
}

static void no_number_depends_on_where_the_code_lies(void **state G_GNUC_UNUSED)
{
    const struct layout others[] = {
        {0xffffffffb7e00000, 0xffffffffc0137000, 0xffffffffc0a51000, 0xffffffffc1233a5c, 0xffffffffc00019f0},
        /* On arm64, modules lie below the kernel. */
        {0xffffd2a4c8010000, 0xffffd2a45c3f0000, 0xffffd2a45c100000, 0xffff800080a1b00c, 0xffff800080c00010},
    };
    g_autofree char *expected = transcript_of(frames_before_and_after_symbols, usual);
    g_autofree char *moved = transcript_of(frames_before_and_after_symbols, others[0]);
    assert_string_equal(moved, expected);
    /* The order of modules and programs may differ, which tells no address. */
    *strchr(expected, '|') = '\0';
    assert_names(transcript_of(frames_before_and_after_symbols, others[1]), expected);
}

static void an_address_that_two_modules_held_has_no_name(void **state G_GNUC_UNUSED)
{
    assert_names(transcript_of(a_module_replaced, usual), "none none none ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_keep_their_names_and_offsets),
        cmocka_unit_test(no_number_depends_on_where_the_code_lies),
        cmocka_unit_test(an_address_that_two_modules_held_has_no_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

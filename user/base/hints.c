#include "base/hints.h"

#include <glib.h>
#include <string.h>
#include <unistd.h>

/* A perf record has at most 64K, for the stack and all else. */
#define PERF_STACK_BYTES_MOST (63 * KIB)

static const char *const take_bpf[] = {"-a",
                                       "--cgroup",
                                       "--container",
                                       "--sidecar",
                                       "-s",
                                       "--syscall",
                                       "--posix-io",
                                       "--off-cpu",
                                       "--min-duration",
                                       "--no-call-stacks",
                                       "--openmp",
                                       "--uprobe",
                                       "--usdt",
                                       "--kprobe",
                                       "--fpe",
                                       "--block-io",
                                       "--irq",
                                       "--idle",
                                       "-E",
                                       "-t",
                                       "--max-overhead",
                                       "--standard-metrics",
                                       "--sysstat=processes",
                                       NULL};

/* Whoever may not use BPF lacks the privileges for these too. */
static const char *const take_root[] = {"-X", "--msr", "--plugins-as-root", NULL};

/* In a step, the word after one of these is its value. */
static const char *const take_words[] = {"-e",      "-E",       "--view",         "--by",         "--limit",
                                         "--dwarf", "--weight", "--max-overhead", "--experiment", NULL};

/* Given the first, the second is implied, refused or useless. */
static const char *const rules_out[][2] = {
    {"-F", "-c"},
    {"-c", "-F"},
    {"-A", "-a"},
    {"--cgroup", "-a"},
    {"-a", "--cgroup"},
    {"--mpi-library", "--mpi"},
    {"--off-cpu-threshold", "--off-cpu"},
    {"--no-process-recording", "--off-cpu"},
    {"--userspace-metric-event", "-E"},
    {"--call-graph=none", "--call-graph=fp"},
    {"--no-call-graph", "--call-graph=fp"},
    {"--no-instruction-sampling", "-F"},
    {"--no-instruction-sampling", "-c"},
};

static GHashTable *given; /* each as "--option", and as "--option=value" for each entry of its list */
static bool lacks_bpf;
static void (*parser)(const char *command_line);

static bool is_given(const char *option)
{
    return given && g_hash_table_contains(given, option);
}

void hints_note_option(const char *spelling, const char *value)
{
    if (!given)
        given = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_hash_table_insert(given, g_strdup(spelling), g_strdup(value));
    /* Without a value, --sysstat and --mpi record everything. */
    g_autofree char *lower = g_ascii_strdown(value ? value : "all", -1);
    g_auto(GStrv) entries = g_strsplit(lower, ",", -1);
    for (char **entry = entries; *entry; entry++)
        g_hash_table_insert(given, g_strconcat(spelling, "=", g_strstrip(*entry), NULL), NULL);
}

void hints_note_lack_of_bpf(void)
{
    lacks_bpf = true;
}

void hints_set_parser(void (*parse)(const char *command_line))
{
    parser = parse;
}

void hints_note_recording(const char *command_line, const char *notices)
{
    if (parser && command_line)
        parser(command_line);
    lacks_bpf |= notices && strstr(notices, NOTICE_WITHOUT_BPF);
}

static bool is_ruled_out(const char *option)
{
    for (size_t i = 0; i < G_N_ELEMENTS(rules_out); i++)
        if (g_str_equal(rules_out[i][1], option) && is_given(rules_out[i][0]))
            return true;
    return false;
}

static uint64_t given_bytes(const char *option, uint64_t bare_bytes)
{
    const char *value = given ? g_hash_table_lookup(given, option) : NULL;
    uint64_t bytes = 0;
    return value && units_parse_size(value, bare_bytes, &bytes, NULL) ? bytes : 0;
}

static bool is_at_its_most(const char *option)
{
    if (g_str_equal(option, "--stack-size"))
        return given_bytes(option, 1) >= (lacks_bpf ? PERF_STACK_BYTES_MOST : STACK_BYTES_MOST);
    return g_str_equal(option, "-m") && given_bytes(option, (uint64_t)getpagesize()) >= RING_BYTES_MOST;
}

enum obstacle {
    NO_OBSTACLE,
    LACKS_PRIVILEGES,
    IS_POINTLESS,
};

/* `option` may have "=value". */
static enum obstacle examine_option(const char *step, const char *option)
{
    g_autofree char *name = g_strndup(option, strcspn(option, "="));
    g_autofree char *with_all = g_strconcat(name, "=all", NULL);
    bool raises = g_str_has_prefix(step, "raise ");
    if (g_str_has_prefix(step, "leave out "))
        return is_given(option) ? NO_OBSTACLE : IS_POINTLESS;
    if (is_ruled_out(option) || (raises && is_at_its_most(name)) ||
        ((is_given(option) || is_given(with_all)) && !raises && !g_str_has_prefix(step, "lower ")))
        return IS_POINTLESS;
    bool is_privileged = g_strv_contains(take_bpf, option) || g_strv_contains(take_bpf, name) ||
                         g_strv_contains(take_root, name);
    return lacks_bpf && is_privileged ? LACKS_PRIVILEGES : NO_OBSTACLE;
}

static enum obstacle examine(const char *step)
{
    g_auto(GStrv) words = g_strsplit_set(step, " ,;()", -1);
    enum obstacle worst = NO_OBSTACLE;
    for (char **word = words; *word; word++) {
        if (g_str_equal(*word, "sudo") && geteuid() == 0)
            return IS_POINTLESS;
        if (**word != '-' || (word > words && g_str_equal(word[-1], "ulimit")))
            continue;
        bool has_value = g_strv_contains(take_words, *word) && word[1] && *word[1];
        g_autofree char *option = g_strconcat(*word, has_value ? "=" : NULL, word[1], NULL);
        enum obstacle obstacle = examine_option(step, option);
        worst = MAX(worst, obstacle);
    }
    return worst;
}

bool hint_applies(const char *step)
{
    return examine(step) == NO_OBSTACLE;
}

const char *hint_join(const char *lead, const char *const *steps)
{
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (; *steps; steps++)
        if (hint_applies(*steps))
            g_ptr_array_add(kept, (char *)*steps);
    if (kept->len == 0)
        return "";
    bool opens_sentence = !lead[strspn(lead, " \n")];
    g_autoptr(GString) text = g_string_new(lead);
    for (guint i = 0; i < kept->len; i++) {
        if (i > 0)
            g_string_append(text, i + 1 < kept->len ? ", " : opens_sentence ? ", or " : " or ");
        g_string_append(text, kept->pdata[i]);
    }
    if (opens_sentence)
        text->str[strlen(lead)] = g_ascii_toupper(text->str[strlen(lead)]);
    return g_intern_string(g_string_append_c(text, '.')->str);
}

const char *hint_to_record(const char *lead, const char *const *steps)
{
    const char *sentence = hint_join(lead, steps);
    for (; !*sentence && *steps; steps++)
        if (examine(*steps) == LACKS_PRIVILEGES)
            sentence = lead[0] == '\n' ? "\nThat takes privileges which this recording did not have."
                                       : " That takes privileges which this recording did not have.";
    return sentence;
}

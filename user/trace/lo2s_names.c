#include "trace/lo2s_names.h"

#include <string.h>

#include "trace/reader.h"

/* The number at `text`, if exactly `rest` follows it. */
static int64_t number_before(const char *text, const char *rest)
{
    char *end = NULL;
    uint64_t number = g_ascii_strtoull(text, &end, 10);
    return g_ascii_isdigit(*text) && number <= INT32_MAX && g_str_equal(end, rest) ? (int64_t)number
                                                                                   : TRACE_ABSENT;
}

char *lo2s_split_thread_name(const char *name, int64_t *tid)
{
    const char *bracket = g_strrstr(name, " (");
    *tid = bracket ? number_before(bracket + strlen(" ("), ")") : TRACE_ABSENT;
    if (*tid != TRACE_ABSENT)
        return g_strndup(name, bracket - name);
    *tid = g_str_equal(name, "<idle>") ? 0 : TRACE_ABSENT;
    return g_strdup(name);
}

int64_t lo2s_location_tid(const char *name, bool *is_aside)
{
    int64_t tid = TRACE_ABSENT;
    g_free(lo2s_split_thread_name(name, &tid));
    const char *words = tid == TRACE_ABSENT ? strstr(name, "thread ") : NULL;
    *is_aside = words && words != name && !g_str_has_prefix(name, "samples for ");
    return words ? number_before(words + strlen("thread "), "") : tid;
}

static bool takes_value(const char *option)
{
    static const char *const switches[] = {"--all-cpus",
                                           "--all-cpus-sampling",
                                           "--block-io",
                                           "--call-graph",
                                           "--disassemble",
                                           "--drop-root",
                                           "--instruction-sampling",
                                           "--kernel",
                                           "--posix-io",
                                           "--python",
                                           "--process-recording",
                                           "--quiet",
                                           "--sensors",
                                           "--standard-metrics",
                                           "--verbose",
                                           "--x86-energy",
                                           NULL};
    if (option[1] != '-')
        return option[1 + strspn(option + 1, "aAgquvSX")] != '\0';
    return !g_str_has_prefix(option, "--no-") && !g_strv_contains(switches, option);
}

char *lo2s_sampled_event(const char *command_line)
{
    g_auto(GStrv) words = g_strsplit(command_line, " ", -1);
    /* The recorded command may have an -e of its own. */
    for (char **word = words + !!words[0]; *word && **word == '-' && !g_str_equal(*word, "--"); word++) {
        if (g_str_has_prefix(*word, "--event=") || g_str_has_prefix(*word, "-e="))
            return g_strdup(strchr(*word, '=') + 1);
        if (g_str_equal(*word, "-e") || g_str_equal(*word, "--event"))
            return g_strdup(word[1]);
        word += word[1] && !strchr(*word, '=') && takes_value(*word);
    }
    return NULL;
}

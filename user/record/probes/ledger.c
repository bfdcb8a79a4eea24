#include "record/probes/ledger.h"

#include "base/clock.h"
#include "journal/functions.h"

#define HOLD_LOCK(ledger) G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&(ledger)->lock)

struct named_function {
    enum function_kind kind;
    const char *name;
    const char *group;
    struct traps traps;
};

struct ledger {
    GMutex lock;
    GStringChunk *strings;
    GArray *functions;
    GPtrArray *notices;
    guint functions_written;
    guint notices_written;

    /* Of this journal. The first delay is told at once, as the recording may never reach its end. */
    char *first_delay;
    uint64_t delays;
    uint64_t later_delays_ns;
    uint64_t longest_delay_ns;
};

struct ledger *ledger_new(void)
{
    struct ledger *ledger = g_new0(struct ledger, 1);
    g_mutex_init(&ledger->lock);
    ledger->strings = g_string_chunk_new(PAGE_BYTES);
    ledger->functions = g_array_new(FALSE, TRUE, sizeof(struct named_function));
    ledger->notices = g_ptr_array_new_with_free_func(g_free);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    g_mutex_clear(&ledger->lock);
    g_string_chunk_free(ledger->strings);
    g_array_unref(ledger->functions);
    g_ptr_array_unref(ledger->notices);
    g_free(ledger->first_delay);
    g_free(ledger);
}

uint32_t ledger_add_function(struct ledger *ledger, enum function_kind kind, const char *name,
                             const char *group, struct traps traps)
{
    HOLD_LOCK(ledger);
    uint32_t number = FIRST_PROBED_FUNCTION + ledger->functions->len;
    if (number > LAST_PROBED_FUNCTION)
        return 0;
    struct named_function function = {kind, g_string_chunk_insert_const(ledger->strings, name),
                                      g_string_chunk_insert_const(ledger->strings, group), traps};
    g_array_append_val(ledger->functions, function);
    return number;
}

uint32_t ledger_reserve(struct ledger *ledger, uint32_t count)
{
    HOLD_LOCK(ledger);
    uint32_t first = FIRST_PROBED_FUNCTION + ledger->functions->len;
    if (first + count - 1 > LAST_PROBED_FUNCTION)
        return 0;
    g_array_set_size(ledger->functions, ledger->functions->len + count);
    return first;
}

/* Without a name for a number that it did not give out, or only reserved. */
static struct named_function find_function(struct ledger *ledger, uint32_t number)
{
    HOLD_LOCK(ledger);
    uint32_t index = number - FIRST_PROBED_FUNCTION;
    return index < ledger->functions->len ? g_array_index(ledger->functions, struct named_function, index)
                                          : (struct named_function){0};
}

bool ledger_find_traps(struct ledger *ledger, uint32_t number, struct traps *traps)
{
    struct named_function function = find_function(ledger, number);
    if (function.name)
        *traps = function.traps;
    return function.name;
}

const char *ledger_name_of(struct ledger *ledger, uint32_t number)
{
    return find_function(ledger, number).name;
}

const char *ledger_find_name(struct ledger *ledger, uint32_t number, enum function_kind kind)
{
    struct named_function function = find_function(ledger, number);
    return function.kind == kind ? function.name : NULL;
}

void ledger_add_notice(struct ledger *ledger, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    HOLD_LOCK(ledger);
    if (!g_ptr_array_find_with_equal_func(ledger->notices, text, g_str_equal, NULL))
        g_ptr_array_add(ledger->notices, g_steal_pointer(&text));
}

static void add_delay(struct ledger *ledger, const char *path, uint32_t pid, uint64_t delay, bool is_first)
{
    HOLD_LOCK(ledger);
    if (ledger->delays++ == 0) {
        ledger->first_delay =
            g_strdup_printf("%s was unprobed in process %u for %s%.1f ms %s; calls in that time are missing.",
                            path, pid, is_first ? "its first " : "", (double)delay / 1e6,
                            is_first ? "there" : "after its main thread had exited");
        return;
    }
    ledger->later_delays_ns += delay;
    ledger->longest_delay_ns = MAX(ledger->longest_delay_ns, delay);
}

void ledger_add_delay(struct ledger *ledger, const char *path, uint32_t pid, uint64_t since)
{
    add_delay(ledger, path, pid, clock_now() - since, true);
}

void ledger_add_gap(struct ledger *ledger, const char *path, uint32_t pid, uint64_t since, uint64_t until)
{
    add_delay(ledger, path, pid, until - since, true);
}

void ledger_add_interruption(struct ledger *ledger, const char *path, uint32_t pid, uint64_t since)
{
    add_delay(ledger, path, pid, clock_now() - since, false);
}

static void append_notice(struct journal_stream *session, const char *text)
{
    journal_append(session, &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {text}});
}

void ledger_update_journal(struct ledger *ledger, struct journal_stream *session)
{
    HOLD_LOCK(ledger);
    for (guint i = ledger->functions_written; i < ledger->functions->len; i++) {
        const struct named_function *function = &g_array_index(ledger->functions, struct named_function, i);
        if (function->name)
            journal_append_function(session, FIRST_PROBED_FUNCTION + i, function->kind, function->name,
                                    function->group);
    }
    ledger->functions_written = ledger->functions->len;
    while (ledger->notices_written < ledger->notices->len)
        append_notice(session, ledger->notices->pdata[ledger->notices_written++]);
    if (ledger->first_delay)
        append_notice(session, ledger->first_delay);
    g_clear_pointer(&ledger->first_delay, g_free);
}

void ledger_begin_journal(struct ledger *ledger, struct journal_stream *session)
{
    g_mutex_lock(&ledger->lock);
    ledger->functions_written = ledger->notices_written = 0;
    g_mutex_unlock(&ledger->lock);
    ledger_update_journal(ledger, session);
}

void ledger_end_journal(struct ledger *ledger, struct journal_stream *session)
{
    ledger_update_journal(ledger, session);
    HOLD_LOCK(ledger);
    if (ledger->delays > 1) {
        g_autofree char *text =
            g_strdup_printf("probes reached a process or library late %" G_GUINT64_FORMAT
                            " more time%s: by %.1f ms in all, and %.1f ms at most.",
                            ledger->delays - 1, ledger->delays == 2 ? "" : "s",
                            (double)ledger->later_delays_ns / 1e6, (double)ledger->longest_delay_ns / 1e6);
        append_notice(session, text);
    }
    g_clear_pointer(&ledger->first_delay, g_free);
    ledger->delays = ledger->later_delays_ns = ledger->longest_delay_ns = 0;
}

#include "record/probes/registry.h"

#include "base/clock.h"
#include "journal/functions.h"

#define HOLD_LOCK(registry) G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&(registry)->lock)

struct named_function {
    enum function_kind kind;
    const char *name;
    const char *group;
    struct traps traps;
};

struct probe_registry {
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

struct probe_registry *probe_registry_new(void)
{
    struct probe_registry *registry = g_new0(struct probe_registry, 1);
    g_mutex_init(&registry->lock);
    registry->strings = g_string_chunk_new(PAGE_BYTES);
    registry->functions = g_array_new(FALSE, TRUE, sizeof(struct named_function));
    registry->notices = g_ptr_array_new_with_free_func(g_free);
    return registry;
}

void probe_registry_free(struct probe_registry *registry)
{
    g_mutex_clear(&registry->lock);
    g_string_chunk_free(registry->strings);
    g_array_unref(registry->functions);
    g_ptr_array_unref(registry->notices);
    g_free(registry->first_delay);
    g_free(registry);
}

uint32_t probe_registry_add_function(struct probe_registry *registry, enum function_kind kind,
                                     const char *name, const char *group, struct traps traps)
{
    HOLD_LOCK(registry);
    uint32_t number = FIRST_PROBED_FUNCTION + registry->functions->len;
    if (number > LAST_PROBED_FUNCTION)
        return 0;
    struct named_function function = {kind, g_string_chunk_insert_const(registry->strings, name),
                                      g_string_chunk_insert_const(registry->strings, group), traps};
    g_array_append_val(registry->functions, function);
    return number;
}

uint32_t probe_registry_reserve(struct probe_registry *registry, uint32_t count)
{
    HOLD_LOCK(registry);
    uint32_t first = FIRST_PROBED_FUNCTION + registry->functions->len;
    if (first + count - 1 > LAST_PROBED_FUNCTION)
        return 0;
    g_array_set_size(registry->functions, registry->functions->len + count);
    return first;
}

/* Without a name for a number that it did not give out, or only reserved. */
static struct named_function find_function(struct probe_registry *registry, uint32_t number)
{
    HOLD_LOCK(registry);
    uint32_t index = number - FIRST_PROBED_FUNCTION;
    return index < registry->functions->len ? g_array_index(registry->functions, struct named_function, index)
                                            : (struct named_function){0};
}

bool probe_registry_find_traps(struct probe_registry *registry, uint32_t number, struct traps *traps)
{
    struct named_function function = find_function(registry, number);
    if (function.name)
        *traps = function.traps;
    return function.name;
}

const char *probe_registry_name_of(struct probe_registry *registry, uint32_t number)
{
    return find_function(registry, number).name;
}

const char *probe_registry_find_name(struct probe_registry *registry, uint32_t number,
                                     enum function_kind kind)
{
    struct named_function function = find_function(registry, number);
    return function.kind == kind ? function.name : NULL;
}

void probe_registry_add_notice(struct probe_registry *registry, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    HOLD_LOCK(registry);
    if (!g_ptr_array_find_with_equal_func(registry->notices, text, g_str_equal, NULL))
        g_ptr_array_add(registry->notices, g_steal_pointer(&text));
}

static void add_delay(struct probe_registry *registry, const char *path, uint32_t pid, uint64_t delay,
                      bool is_first)
{
    HOLD_LOCK(registry);
    if (registry->delays++ == 0) {
        registry->first_delay =
            g_strdup_printf("%s was unprobed in process %u for %s%.1f ms %s; calls in that time are missing.",
                            path, pid, is_first ? "its first " : "", (double)delay / 1e6,
                            is_first ? "there" : "after its main thread had exited");
        return;
    }
    registry->later_delays_ns += delay;
    registry->longest_delay_ns = MAX(registry->longest_delay_ns, delay);
}

void probe_registry_add_delay(struct probe_registry *registry, const char *path, uint32_t pid, uint64_t since)
{
    add_delay(registry, path, pid, clock_now() - since, true);
}

void probe_registry_add_gap(struct probe_registry *registry, const char *path, uint32_t pid, uint64_t since,
                            uint64_t until)
{
    add_delay(registry, path, pid, until - since, true);
}

void probe_registry_add_interruption(struct probe_registry *registry, const char *path, uint32_t pid,
                                     uint64_t since)
{
    add_delay(registry, path, pid, clock_now() - since, false);
}

static void append_notice(struct journal_stream *session, const char *text)
{
    journal_append(session, &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {text}});
}

void probe_registry_update_journal(struct probe_registry *registry, struct journal_stream *session)
{
    HOLD_LOCK(registry);
    for (guint i = registry->functions_written; i < registry->functions->len; i++) {
        const struct named_function *function = &g_array_index(registry->functions, struct named_function, i);
        if (function->name)
            journal_append_function(session, FIRST_PROBED_FUNCTION + i, function->kind, function->name,
                                    function->group);
    }
    registry->functions_written = registry->functions->len;
    while (registry->notices_written < registry->notices->len)
        append_notice(session, registry->notices->pdata[registry->notices_written++]);
    if (registry->first_delay)
        append_notice(session, registry->first_delay);
    g_clear_pointer(&registry->first_delay, g_free);
}

void probe_registry_begin_journal(struct probe_registry *registry, struct journal_stream *session)
{
    g_mutex_lock(&registry->lock);
    registry->functions_written = registry->notices_written = 0;
    g_mutex_unlock(&registry->lock);
    probe_registry_update_journal(registry, session);
}

void probe_registry_end_journal(struct probe_registry *registry, struct journal_stream *session)
{
    probe_registry_update_journal(registry, session);
    HOLD_LOCK(registry);
    if (registry->delays > 1) {
        g_autofree char *text = g_strdup_printf("probes reached a process or library late %" G_GUINT64_FORMAT
                                                " more time%s: by %.1f ms in all, and %.1f ms at most.",
                                                registry->delays - 1, registry->delays == 2 ? "" : "s",
                                                (double)registry->later_delays_ns / 1e6,
                                                (double)registry->longest_delay_ns / 1e6);
        append_notice(session, text);
    }
    g_clear_pointer(&registry->first_delay, g_free);
    registry->delays = registry->later_delays_ns = registry->longest_delay_ns = 0;
}

/* The recorder's estimate of what it cost, for the summary and the archive's properties. */
#include "convert/replayer.h"
#include "format/overhead.h"

struct overhead_estimate {
    struct session *session;
    double elapsed;
    double recorder;
    double parts[OVERHEAD_PARTS];
    double all;
};

static void *create(struct timeline *timeline)
{
    return g_memdup2(&(struct overhead_estimate){.session = timeline->session},
                     sizeof(struct overhead_estimate));
}

static void read_entry(void *state, const struct journal_entry *entry)
{
    struct overhead_estimate *estimate = state;
    estimate->elapsed = MAX((double)entry_field(entry, OVERHEAD_ELAPSED), 1);
    estimate->recorder = (double)entry_field(entry, OVERHEAD_RECORDER);
    estimate->all = 0;
    for (int part = 0; part < OVERHEAD_PARTS; part++) {
        estimate->parts[part] = (double)entry_field(entry, OVERHEAD_FIRST_PART + part);
        estimate->all += estimate->parts[part];
    }
}

/* Of the time that the run would have taken alone. When little of that is left, the estimate cannot tell how
 * little. */
static double percent(const struct overhead_estimate *estimate, double cost)
{
    return 100 * cost / MAX(estimate->elapsed - estimate->all, estimate->all / 10 + 1);
}

static void close_estimate(void *state)
{
    const struct overhead_estimate *estimate = state;
    session_add_property(estimate->session, "OVERHEAD_PERCENT",
                         g_strdup_printf("%.2f", percent(estimate, estimate->all)));
}

static void summarize(void *state, GString *text)
{
    static const char *const names[OVERHEAD_PARTS] = {[OVERHEAD_SAMPLES] = "samples",
                                                      [OVERHEAD_SCHEDULING] = "scheduling",
                                                      [OVERHEAD_CALLS] = "calls",
                                                      [OVERHEAD_PROBES] = "probes",
                                                      [OVERHEAD_OTHER] = "other events"};
    const struct overhead_estimate *estimate = state;
    bool is_capped = estimate->elapsed - estimate->all < estimate->all / 10;
    g_string_append_printf(text, "\nestimated overhead: %s%.1f%%", is_capped ? "over " : "",
                           percent(estimate, estimate->all));
    unsigned shown = 0;
    for (int part = 0; part < OVERHEAD_PARTS; part++)
        if (percent(estimate, estimate->parts[part]) >= 0.05)
            g_string_append_printf(text, "%s%s %.1f%%", shown++ ? ", " : " (", names[part],
                                   percent(estimate, estimate->parts[part]));
    g_string_append_printf(text, "%s, and %.1f%% of a CPU for the recorder", shown ? ")" : "",
                           100 * estimate->recorder / estimate->elapsed);
}

const struct replayer overhead_replayer = {
    .first_kind = ENTRY_OVERHEAD,
    .last_kind = ENTRY_OVERHEAD,
    .create = create,
    .destroy = g_free,
    .read = read_entry,
    .close = close_estimate,
    .summarize = summarize,
};

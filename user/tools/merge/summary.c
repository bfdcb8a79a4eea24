#include "tools/merge/summary.h"

#include <inttypes.h>

#include "base/message.h"
#include "base/text.h"

enum {
    HOSTS_LISTED = 8
};

struct words {
    char text[32];
};

static struct words spell_time(double ns)
{
    struct words words;
    double size = fabs(ns);
    g_snprintf(words.text, sizeof words.text, size < 1e3 ? "%.0f %s" : "%.3f %s",
               ns / (size < 1e3   ? 1
                     : size < 1e6 ? 1e3
                     : size < 1e9 ? 1e6
                                  : 1e9),
               size < 1e3   ? "ns"
               : size < 1e6 ? "us"
               : size < 1e9 ? "ms"
                            : "s");
    return words;
}

static const struct host_clock *clock_at(const struct input_scan *scan, guint number)
{
    return &g_array_index(scan->clocks, struct host_clock, number);
}

static const struct clock_owner *owner_at(const struct input_scan *scan, guint number)
{
    return &g_array_index(scan->owners, struct clock_owner, number);
}

static void note_absent_ranks(const struct input_scan *scan)
{
    for (guint i = 0; i < scan->jobs->len; i++) {
        const struct merged_job *job = &g_array_index(scan->jobs, struct merged_job, i);
        g_autofree char *ranks = merged_job_absent_ranks(job);
        g_autofree char *which = scan->jobs->len > 1 ? g_strdup_printf(" of MPI job %u", i) : g_strdup("");
        if (ranks)
            notes_add_passing(scan->notes, "of the %u MPI ranks%s, these have no events: %s.", job->size,
                              which, ranks);
    }
}

/* Without MPI, nobody expects more than the dates. */
static void note_hosts_apart(const struct input_scan *scan)
{
    g_autoptr(GString) names = g_string_new(NULL);
    unsigned count = 0;
    for (guint i = 1; i < scan->clocks->len; i++)
        if (clock_at(scan, i)->reference != 0 && count++ < HOSTS_LISTED)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", owner_at(scan, i)->host);
    if (count > HOSTS_LISTED)
        g_string_append_printf(names, " and %u more", count - HOSTS_LISTED);
    if (count)
        notes_add_passing(scan->notes, "no message ties %s to %s, so only the dates place them.", names->str,
                          owner_at(scan, 0)->host);
}

void summary_add_notes(const struct merge_summary *summary, const struct input_scan *scan)
{
    note_absent_ranks(scan);
    if (scan->has_mpi_calls)
        note_hosts_apart(scan);
    if (summary->sync_points.doubtful)
        notes_add_passing(
            scan->notes,
            "%" PRIu64
            " messages did not count for the clocks: records are missing, so their ends cannot be paired.",
            summary->sync_points.doubtful);
    if (summary->clocks.remaining.sync_points)
        notes_add_passing(scan->notes,
                          "%" PRIu64 " messages or collectives still arrive before they were sent, by up to "
                          "%s: a clock has jumped, or records are missing.",
                          summary->clocks.remaining.sync_points,
                          spell_time((double)summary->clocks.remaining.worst_ns).text);
}

static int compare_offsets(const void *one, const void *other, void *scan)
{
    double sizes[2];
    for (int i = 0; i < 2; i++) {
        guint number = *(const guint *)(i ? other : one);
        sizes[i] = fabs((double)clock_at(scan, number)->offset_ns +
                        (double)owner_at(scan, number)->earlier_offset_ns);
    }
    return (sizes[0] < sizes[1]) - (sizes[0] > sizes[1]);
}

static void append_hosts(GString *text, const struct input_scan *scan)
{
    g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(guint));
    for (guint i = 0; i < scan->clocks->len; i++)
        if (clock_at(scan, i)->reference != i)
            g_array_append_val(order, i);
    guint shown = message_verbosity() >= VERBOSITY_DETAIL ? order->len : MIN(order->len, HOSTS_LISTED);
    if (shown < order->len)
        g_array_sort_with_data(order, compare_offsets, (void *)scan);
    for (guint i = 0; i < shown; i++) {
        const struct host_clock *clock = clock_at(scan, g_array_index(order, guint, i));
        const struct clock_owner *owner = owner_at(scan, g_array_index(order, guint, i));
        double offset = (double)clock->offset_ns + (double)owner->earlier_offset_ns;
        g_string_append_printf(text, "\n  %s: %s%s and %+.2f ppm against %s; ", owner->host,
                               offset < 0 ? "" : "+", spell_time(offset).text,
                               clock->drift * 1e6 + owner->earlier_drift_ppm,
                               owner_at(scan, clock->reference)->host);
        if (isinf(clock->leeway_ns))
            g_string_append(text, "bounded on one side only");
        else
            g_string_append_printf(text, "within %s of a peer", spell_time(clock->leeway_ns).text);
    }
    if (shown < order->len)
        g_string_append_printf(text, "\n  and %u more; -v lists them", order->len - shown);
}

static void append_clocks(GString *text, const struct merge_summary *summary, const struct input_scan *scan)
{
    const struct clock_outcome *outcome = &summary->clocks;
    if (summary->sync_points.messages + summary->sync_points.collectives == 0) {
        g_string_append(
            text, "\nclocks: aligned by their dates alone, since no MPI message between hosts was recorded");
        return;
    }
    g_string_append_printf(text,
                           "\nclocks: of %" PRIu64 " messages and %" PRIu64 " collectives between hosts, ",
                           summary->sync_points.messages, summary->sync_points.collectives);
    if (outcome->by_dates.sync_points)
        g_string_append_printf(
            text, "%" PRIu64 " arrived before they were sent, by up to %s; now %" PRIu64 " do",
            outcome->by_dates.sync_points, spell_time((double)outcome->by_dates.worst_ns).text,
            outcome->remaining.sync_points);
    else
        g_string_append(text, "none arrives before it was sent");
    append_hosts(text, scan);
    if (outcome->largest_bend_ns)
        g_string_append_printf(
            text, "\n  a steady drift does not fit throughout: some times are later by up to %s more",
            spell_time((double)outcome->largest_bend_ns).text);
}

void summary_print_merge(const struct merge_summary *summary, const struct input_scan *scan,
                         const char *output)
{
    g_autofree char *size = g_format_size_full(summary->bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *quoted = text_shell_word(output);
    g_autoptr(GString) text = g_string_new(NULL);
    guint hosts = g_hash_table_size(scan->clocks_by_host);
    g_string_printf(text, "merged %.3f s of %u host%s from %u archive%s: %" PRIu64 " events, %s",
                    (double)summary->length_ns / 1e9, hosts, hosts == 1 ? "" : "s", scan->inputs->len,
                    scan->inputs->len == 1 ? "" : "s", summary->events, size);
    if (scan->clocks->len > 1)
        append_clocks(text, summary, scan);
    message_notice("%s\nnext: " PROGRAM_NAME " report %s%s", text->str, quoted[0] == '-' ? "./" : "", quoted);
}

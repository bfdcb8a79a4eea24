#include "tools/advice/verdict.h"

#include "base/hints.h"

#define LEAST_LOST_S 0.1
#define LEAST_LOST_SHARE 0.1

static const char *const cause_names[CAUSE_COUNT] = {
    [CAUSE_OVERSUBSCRIPTION] = "oversubscription",
    [CAUSE_BAD_PINNING] = "bad pinning",
    [CAUSE_IMBALANCE] = "imbalance",
    [CAUSE_LOCK_WAITS] = "lock waits",
    [CAUSE_TINY_IO] = "tiny I/O",
    [CAUSE_SATURATED_DISK] = "saturated disk",
    [CAUSE_SWAPPING] = "swapping",
    [CAUSE_CGROUP_THROTTLING] = "cgroup throttling",
    [CAUSE_MPI_WAITS] = "MPI waits",
    [CAUSE_SHALLOW_IDLE] = "shallow idle",
};

bool loss_matters(struct loss loss)
{
    return loss.lost_s >= LEAST_LOST_S && loss.lost_s >= LEAST_LOST_SHARE * loss.whole_s;
}

const char *verdict_lack(const char *option, const char *otherwise)
{
    if (hint_applies(option))
        return option;
    return *HINT_TO_RECORD(" ", option) ? "needs privileges" : otherwise;
}

const char *verdict_text(struct verdict *verdict, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_string_chunk_insert(verdict->texts, text);
}

void verdict_add(struct verdict *verdict, struct finding finding)
{
    if (loss_matters(finding.loss) && finding.loss.lost_s > verdict->of_cause[finding.cause].loss.lost_s)
        verdict->of_cause[finding.cause] = finding;
}

static char *describe(const struct verdict *verdict, guint count)
{
    GString *caption = g_string_new(NULL);
    if (count)
        g_string_printf(caption, "%u finding%s.", count, count == 1 ? "" : "s");
    else
        g_string_printf(caption, "No findings: no cause took %.0f%% of the time and %.1f s.",
                        100 * LEAST_LOST_SHARE, LEAST_LOST_S);
    bool is_first = true;
    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        if (!verdict->lacks[cause] || verdict->of_cause[cause].evidence)
            continue;
        g_string_append_printf(caption, "%s %s (%s)", is_first ? " Not ruled out:" : ",", cause_names[cause],
                               verdict->lacks[cause]);
        is_first = false;
    }
    g_string_append(caption, is_first ? "" : ".");
    return g_string_free(caption, FALSE);
}

struct table *verdict_tabulate(const struct verdict *verdict)
{
    enum {
        LOST_S = 1,
        NOTE_COUNT = 4
    };
    static const struct column columns[] = {
        {"finding", COLUMN_TEXT}, {"lost_s", COLUMN_SECONDS}, {"lost_pct", COLUMN_PERCENT},
        {"subject", COLUMN_TEXT}, {"evidence", COLUMN_TEXT},  {"remedy", COLUMN_TEXT},
        {"see", COLUMN_TEXT},
    };
    struct table *table = table_new(columns, G_N_ELEMENTS(columns));
    table->note_count = NOTE_COUNT;
    for (int cause = 0; cause < CAUSE_COUNT; cause++) {
        const struct finding *finding = &verdict->of_cause[cause];
        if (!finding->evidence)
            continue;
        struct loss loss = finding->loss;
        const struct cell cells[G_N_ELEMENTS(columns)] = {
            CELL_TEXT(cause_names[cause]),
            CELL_REAL(loss.lost_s),
            CELL_REAL(100 * loss.lost_s / MAX(loss.whole_s, loss.lost_s)),
            CELL_TEXT(finding->subject),
            CELL_TEXT(finding->evidence),
            CELL_TEXT(finding->remedy),
            CELL_TEXT(finding->see),
        };
        table_add_row(table, cells);
    }
    table_sort(table, LOST_S);
    table->caption = describe(verdict, table->rows->len);
    return table;
}

/* The session's stream: the budget, the levels so far, and definitions. */
#include "format/calls.h"
#include "format/cpu_activity.h"
#include "format/overhead.h"
#include "format/tracepoints.h"
#include "journal/thinning/pass.h"

#define TIME_MAX (UINT64_C(1) << 62)

enum {
    COMMAND_LINE_SHARE = 16 /* of the budget, at most */
};

static bool read_budget(void *context, const struct journal_entry *entry)
{
    struct size_budget *budget = context;
    if (entry->kind == ENTRY_BUDGET) {
        budget->bytes = entry_field(entry, BUDGET_BYTES);
        budget->window_ns = entry_field(entry, BUDGET_WINDOW);
    }
    budget->is_pending |= entry->kind == ENTRY_THINNED || budget->window_ns;
    return true;
}

struct size_budget budget_read(struct journal_reader *reader)
{
    struct size_budget budget = {0};
    journal_reader_merge(reader, STREAMS_OF(STREAM_SESSION), read_budget, &budget);
    return budget;
}

static void *key_of(enum entry_kind kind, uint64_t first, uint64_t second)
{
    return GSIZE_TO_POINTER((second << 24 ^ first) * ENTRY_KINDS + kind);
}

void *session_definition(const struct thinning *thinning, enum entry_kind kind, uint64_t first,
                         uint64_t second)
{
    return g_hash_table_lookup(thinning->definitions, key_of(kind, first, second));
}

static void read_earlier_thinning(struct thinning *thinning, const struct journal_entry *entry)
{
    thinning->is_cut = entry_field(entry, THINNED_CUT_AT);
    thinning->start = CLAMP(entry_field(entry, THINNED_CUT_AT), thinning->start, TIME_MAX);
    thinning->damaged_bytes = entry_field(entry, THINNED_DAMAGED_BYTES);
    thinning->symbols_cut = entry_field(entry, THINNED_SYMBOLS_CUT);
    thinning->first_period = entry_field(entry, THINNED_SAMPLE_PERIOD);
    for (int detail = 0; detail < DETAILS; detail++)
        thinning->levels[detail] = (uint8_t)MIN(entry_field(entry, THINNED_LEVELS + detail), LEVEL_GONE - 1);
}

void scan_session(struct thinning *thinning, const struct journal_entry *entry)
{
    uint64_t time = MIN(entry->time, TIME_MAX);
    read_budget(&thinning->budget, entry);
    switch (entry->kind) {
    case ENTRY_SESSION:
        thinning->start = MAX(thinning->start, time);
        thinning->scheduling = entry_field(entry, SESSION_SCHEDULING);
        break;
    case ENTRY_PROGRESS:
        thinning->end = MAX(thinning->end, time);
        break;
    case ENTRY_FINISHED:
        thinning->end = time;
        thinning->is_dump = entry_field(entry, FINISHED_IS_DUMP);
        thinning->is_continued = entry_field(entry, FINISHED_IS_CONTINUED);
        break;
    case ENTRY_SAMPLING:
        thinning->session_period = entry_field(entry, SAMPLING_PERIOD);
        break;
    case ENTRY_SLOWED:
        thinning->halvings =
            (unsigned)CLAMP(entry_field(entry, SLOWED_HALVINGS), thinning->halvings, LEVEL_GONE);
        break;
    case ENTRY_THINNED:
        read_earlier_thinning(thinning, entry);
        break;
    case ENTRY_OVERHEAD:
        thinning->overhead_elapsed = entry_field(entry, OVERHEAD_ELAPSED);
        break;
    case ENTRY_DETACHED:
        g_hash_table_add(thinning->definitions,
                         key_of(entry->kind, entry_field(entry, DETACHED_FUNCTION), 0));
        break;
    case ENTRY_IRQ_NAME:
    case ENTRY_IDLE_STATE:
        g_hash_table_insert(thinning->definitions,
                            key_of(entry->kind, entry_field(entry, 0), entry_field(entry, 1)),
                            g_string_chunk_insert_const(thinning->texts, entry->texts[0]));
        break;
    case ENTRY_TRACEPOINT_FIELD:
        g_hash_table_insert(thinning->definitions,
                            key_of(entry->kind, entry_field(entry, FIELD_TRACEPOINT), 0),
                            GSIZE_TO_POINTER(entry_field(entry, FIELD_NUMBER) % TRACEPOINT_FIELDS_MAX + 1));
        break;
    default:
        break;
    }
}

void thin_session(struct thinning *thinning, const struct journal_entry *entry)
{
    struct journal_entry kept = *entry;
    uint64_t room = thinning->budget.bytes / COMMAND_LINE_SHARE;
    g_autofree char *cut = room && strlen(entry->texts[1]) > room
                               ? g_strdup_printf("%.*s...", (int)room, entry->texts[1])
                               : NULL;
    if (cut && thinning->is_last)
        kept.texts[1] = cut;
    pass_emit_once(thinning, &kept);
}

void thin_overhead(struct thinning *thinning, const struct journal_entry *entry)
{
    if (entry_field(entry, OVERHEAD_ELAPSED) == thinning->overhead_elapsed)
        pass_emit_once(thinning, entry);
}

void session_write_marks(struct thinning *thinning)
{
    uint64_t fields[THINNED_LEVELS + DETAILS] = {
        [THINNED_CUT_AT] = thinning->is_cut ? thinning->start : 0,
        [THINNED_DAMAGED_BYTES] = thinning->damaged_bytes,
        [THINNED_SYMBOLS_CUT] = thinning->symbols_cut,
        [THINNED_SAMPLE_PERIOD] = thinning->first_period,
    };
    for (int detail = 0; detail < DETAILS; detail++)
        fields[THINNED_LEVELS + detail] = thinning->levels[detail];
    struct journal_stream *stream = journal_stream_new(thinning->pass.out, STREAM_SESSION, 0);
    journal_append(stream, &(struct journal_entry){
                               .kind = ENTRY_THINNED, .fields = fields, .field_count = G_N_ELEMENTS(fields)});
    journal_append(stream, &(struct journal_entry){.kind = ENTRY_PROGRESS, .time = thinning->end});
    journal_stream_free(stream);
}

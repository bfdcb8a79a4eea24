/* Calls. Short ones become the same tallies that the kernel makes, and tallies are summed over slots. */
#include "features/calls/reduce.h"

#include "features/calls/reduce_files.h"
#include "format/calls.h"
#include "journal/thinning/reducer.h"

struct begun_call {
    uint64_t function;
    uint64_t level;
    uint64_t begin; /* 0 when it was not seen */
    uint32_t span;
    bool is_recursive;
    bool is_kept;
};

static void use_function(struct thinning *thinning, uint64_t number)
{
    thinning->pass.functions_used[(uint16_t)number / CHAR_BIT] |= (uint8_t)(1U << number % CHAR_BIT);
}

static void thin_function(struct thinning *thinning, const struct journal_entry *entry)
{
    uint16_t number = (uint16_t)entry_field(entry, FUNCTION_NUMBER);
    if (thinning->pass.functions_used[number / CHAR_BIT] >> number % CHAR_BIT & 1 ||
        session_definition(thinning, ENTRY_DETACHED, number, 0))
        pass_emit_once(thinning, entry);
    else if (!thinning->is_last && pass_is_first(thinning, entry))
        pass_emit_uncharged(thinning, entry);
}

static void add_to_tally(struct thinning *thinning, const struct journal_entry *part)
{
    if (!thinning->pass.out || !thinning->pass.in_window)
        return;
    uint64_t tid = entry_field(part, TALLY_TID);
    const struct thin_thread *thread = threads_find(thinning, tid);
    uint64_t function = entry_field(part, TALLY_FUNCTION);
    uint64_t read = files_tally_handle(thinning, entry_field(part, TALLY_READ_HANDLE));
    uint64_t written = files_tally_handle(thinning, entry_field(part, TALLY_WRITTEN_HANDLE));
    struct sum *sum = pass_sum(
        thinning, (struct sum_key){threads_owner(thinning, &tid), {function, read, written}},
        &(struct journal_entry){.kind = ENTRY_CALL_TALLY,
                                .time = thinning->pass.now - (thread && thinning->pass.now == thread->end),
                                .stream = STREAM_CALLS,
                                .cpu = CPU_OF_TALLIES});
    use_function(thinning, function);
    if (!sum->growing_fields)
        sum->growing_fields = tally_sum_new();
    tally_sum_add(sum->growing_fields, part);
    uint64_t *tally = (void *)sum->growing_fields->data;
    sum->entry.fields = tally;
    sum->entry.field_count = sum->growing_fields->len;
    tally[TALLY_TID] = tid;
    tally[TALLY_FUNCTION] = function;
    tally[TALLY_READ_HANDLE] = read;
    tally[TALLY_WRITTEN_HANDLE] = written;
    tally[TALLY_AGE] = entry_field(part, TALLY_AGE);
    tally[TALLY_ROLE] = MAX(tally[TALLY_ROLE], entry_field(part, TALLY_ROLE));
}

void thin_call_tally(struct thinning *thinning, const struct journal_entry *entry)
{
    uint64_t handles[] = {entry_field(entry, TALLY_READ_HANDLE), entry_field(entry, TALLY_WRITTEN_HANDLE)};
    for (size_t i = 0; i < G_N_ELEMENTS(handles); i++)
        files_note(thinning, handles[i], entry_field(entry, TALLY_BYTES), false);
    if (!thinning->is_cut || entry->time - MIN(entry->time, entry_field(entry, TALLY_AGE)) > thinning->start)
        add_to_tally(thinning, entry);
}

/* NULL unless the call is I/O. */
static const uint64_t *io_words(const struct journal_entry *call)
{
    return call && call_is_io(call->fields[CALL_FUNCTION], call->fields[CALL_FLAGS],
                              call->fields[CALL_WORD_COUNT])
               ? call->fields + CALL_WORDS
               : NULL;
}

static uint64_t bytes_moved(const struct journal_entry *end)
{
    uint64_t role = io_words(end)[IO_WORD_ROLE];
    int64_t result = (int64_t)zigzag_decode(end->fields[CALL_RESULT]);
    bool moves = role == IO_READ || role == IO_WRITE || role == IO_TRANSFER;
    return moves && !(end->fields[CALL_FLAGS] & CALL_UNFINISHED) ? (uint64_t)MAX(result, 0) : 0;
}

/* Without `end`, its return was not seen. */
static void tally_call(struct thinning *thinning, uint64_t tid, const struct begun_call *call,
                       const struct journal_entry *end)
{
    uint64_t time = thinning->pass.now - CLAMP(call->begin, thinning->start, thinning->pass.now);
    uint64_t duration = end && call->begin ? end->fields[CALL_AGE] : time;
    if (call->begin >= thinning->start)
        time = duration;
    int64_t result = end ? (int64_t)zigzag_decode(end->fields[CALL_RESULT]) : 0;
    uint64_t fields[CALL_AS_TALLY_FIELDS] = {
        [TALLY_TID] = tid,
        [TALLY_FUNCTION] = call->function,
        [TALLY_COUNT] = 1,
        [TALLY_ERRORS] = call->function < FIRST_PROBED_FUNCTION && result < 0 && result >= -ERRNO_MAX,
        [TALLY_UNFINISHED] = !end || (end->fields[CALL_FLAGS] & CALL_UNFINISHED),
        [TALLY_TOTAL] = time,
        [TALLY_LEAST] = duration,
        [TALLY_MOST] = duration,
        [TALLY_FIRST_BUCKET] = TALLY_BUCKETS,
        [TALLY_HISTOGRAM] = tally_bin_field(duration_bin(duration), 1),
        tally_bin_field(TALLY_RECURSIVE_TIME, call->is_recursive ? time : 0),
    };
    const uint64_t *words = io_words(end);
    if (words) {
        uint64_t role = fields[TALLY_ROLE] = words[IO_WORD_ROLE];
        fields[TALLY_BYTES] = bytes_moved(end);
        if (role == IO_READ || role == IO_SEEK || role == IO_TRANSFER || role == IO_OPEN)
            fields[TALLY_READ_HANDLE] = words[role == IO_OPEN ? IO_WORD_OTHER : IO_WORD_HANDLE];
        if (role == IO_WRITE || role == IO_FLUSH || role == IO_TRANSFER)
            fields[TALLY_WRITTEN_HANDLE] = words[role == IO_TRANSFER ? IO_WORD_OTHER : IO_WORD_HANDLE];
    }
    add_to_tally(thinning, &(struct journal_entry){.fields = fields, .field_count = G_N_ELEMENTS(fields)});
}

/* The next journal counts a call that goes on in it. */
static void tally_time_alone(struct thinning *thinning, uint64_t tid, const struct begun_call *call)
{
    uint64_t time = thinning->pass.now - CLAMP(call->begin, thinning->start, thinning->pass.now);
    add_to_tally(thinning,
                 &(struct journal_entry){ENTRY_FIELDS([TALLY_TID] = tid, [TALLY_FUNCTION] = call->function,
                                                      [TALLY_TOTAL] = call->is_recursive ? 0 : time)});
}

static struct begun_call *innermost(const struct thin_thread *thread)
{
    GArray *open = thread->life.open_calls;
    return open && open->len ? &g_array_index(open, struct begun_call, open->len - 1) : NULL;
}

/* `next` is the call that shows it, which may not be kept; NULL at the thread's end. */
static void abandon_from_level(struct thinning *thinning, struct thin_thread *thread, uint64_t level,
                               const struct journal_entry *next)
{
    uint64_t tid = thread->life.fields[THREAD_TID];
    for (struct begun_call *call; (call = innermost(thread)) && call->level >= level;
         thread->life.open_calls->len--) {
        span_close(thinning, &call->span, call->begin);
        if (!call->is_kept && !next && thinning->is_continued && thread->end == STILL_OPEN)
            tally_time_alone(thinning, tid, call);
        else if (!call->is_kept)
            tally_call(thinning, tid, call, NULL);
        else if (next && thinning->levels[DETAIL_CALLS])
            pass_emit(thinning,
                      &(struct journal_entry){
                          .kind = ENTRY_CALL_END,
                          .time = next->time,
                          ENTRY_FIELDS([CALL_TID] = tid, [CALL_FUNCTION] = call->function,
                                       [CALL_LEVEL] = call->level, [CALL_FLAGS] = CALL_UNFINISHED,
                                       [CALL_AGE] = next->time - call->begin, [CALL_WORD_COUNT] = 0),
                          .stream = next->stream,
                          .cpu = next->cpu});
    }
}

static void calls_end_thread(struct thinning *thinning, struct thin_thread *thread)
{
    abandon_from_level(thinning, thread, 0, NULL);
}

static bool is_open(const struct thin_thread *thread, const struct begun_call *call)
{
    for (guint i = thread->life.open_calls ? thread->life.open_calls->len : 0; i-- > 0;) {
        const struct begun_call *open = &g_array_index(thread->life.open_calls, struct begun_call, i);
        if (open->level <= call->level)
            return open->level == call->level && open->function == call->function &&
                   open->begin == call->begin;
    }
    return false;
}

static void keep_call(struct thinning *thinning, const struct journal_entry *entry, bool has_stack)
{
    uint32_t first = CALL_WORDS + (uint32_t)entry->fields[CALL_WORD_COUNT];
    const uint64_t *words = io_words(entry);
    if (words) {
        files_keep(thinning, words[IO_WORD_HANDLE]);
        files_keep(thinning, words[IO_WORD_OTHER]);
        files_keep(thinning, words[IO_WORD_ROLE] == IO_DUPLICATE ? words[IO_WORD_AMOUNT] : 0);
    }
    use_function(thinning, entry->fields[CALL_FUNCTION]);
    memcpy(thinning->fields, entry->fields, first * sizeof *entry->fields);
    /* At the window's start it is no sign that its thread runs. */
    if (!thinning->pass.in_window)
        thinning->fields[CALL_FLAGS] |= CALL_FOUND;
    struct journal_entry kept = *entry;
    kept.fields = thinning->fields;
    kept.field_count = first;
    if (has_stack)
        pass_emit_with_stack(thinning, &kept, first);
    else
        pass_emit(thinning, &kept);
}

static void begin_call(struct thinning *thinning, struct thin_thread *thread, struct begun_call call,
                       const struct journal_entry *entry, bool has_stack)
{
    call.span = span_open(thinning);
    call.is_kept = !threads_will_be_folded(thinning, thread) && span_stays(thinning, call.span, DETAIL_CALLS);
    if (!thread->life.open_calls)
        thread->life.open_calls = g_array_new(FALSE, FALSE, sizeof call);
    g_array_append_val(thread->life.open_calls, call);
    if (call.is_kept)
        keep_call(thinning, entry, has_stack);
}

static void end_call(struct thinning *thinning, struct thin_thread *thread, struct begun_call call,
                     bool is_known, const struct journal_entry *entry, bool has_stack)
{
    const uint64_t *words = io_words(entry);
    if (words) {
        files_note(thinning, words[IO_WORD_HANDLE], bytes_moved(entry), words[IO_WORD_ROLE] == IO_CLOSE);
        files_note(thinning, words[IO_WORD_OTHER], bytes_moved(entry), false);
    }
    unsigned level = thinning->levels[DETAIL_CALLS];
    call.is_kept = thread->life.owner == thread && (!level || (entry->time - call.begin) >> level);
    if (is_known) {
        call = *innermost(thread);
        thread->life.open_calls->len--;
        span_close(thinning, &call.span, call.begin);
    }
    if (call.is_kept)
        keep_call(thinning, entry, has_stack);
    else
        tally_call(thinning, entry->fields[CALL_TID], &call, entry);
}

/* It follows which calls are open just as the replay does. */
static void thin_call(struct thinning *thinning, const struct journal_entry *entry)
{
    uint64_t word_count = entry_field(entry, CALL_WORD_COUNT);
    if (word_count > CALL_WORDS_MAX || entry->field_count < CALL_WORDS + word_count)
        return;
    bool has_stack = pass_follow_stack(thinning, entry, CALL_WORDS + (uint32_t)word_count);
    uint64_t flags = entry->fields[CALL_FLAGS];
    struct begun_call call = {
        .function = entry->fields[CALL_FUNCTION],
        .level = entry->fields[CALL_LEVEL] % CALL_DEPTH_MAX,
        .begin = flags & CALL_UNSTARTED ? 0 : entry->time - MIN(entry->fields[CALL_AGE], entry->time),
        .is_recursive = flags & CALL_RECURSIVE,
    };
    struct thin_thread *thread = threads_find(thinning, entry->fields[CALL_TID]);
    if (!thread) {
        /* So that it is counted as lost. */
        if (entry->kind == ENTRY_CALL_END)
            tally_call(thinning, entry->fields[CALL_TID], &call, entry);
        return;
    }
    bool is_known = is_open(thread, &call);
    if (((flags & CALL_FOUND) && (thread->life.has_called || thread->life.state_known)) ||
        (is_known && entry->kind == ENTRY_CALL_BEGIN))
        return;
    thread->life.has_called |= !(flags & CALL_FOUND) || entry->kind == ENTRY_CALL_END;
    abandon_from_level(thinning, thread, call.level + is_known, entry);
    if (entry->kind == ENTRY_CALL_BEGIN)
        begin_call(thinning, thread, call, entry, has_stack);
    else
        end_call(thinning, thread, call, is_known, entry, has_stack);
}

/* Tallies are summed by function alone. */
static void drop_site(struct thinning *thinning, const struct journal_entry *entry)
{
    use_function(thinning, entry_field(entry, CALL_FUNCTION));
    pass_follow_stack(thinning, entry, CALL_WORDS);
}

static const struct reduce_rule rules[] = {
    {ENTRY_FUNCTION, thin_function, DETAIL_CALLS, 10, 0},
    {ENTRY_CALL_BEGIN, thin_call, DETAIL_CALLS, 0, 0},
    {ENTRY_CALL_END, thin_call, DETAIL_CALLS, 25, 4},
    {ENTRY_CALL_TALLY, thin_call_tally, DETAIL_CALLS, 15, 5},
    {ENTRY_TALLY_SITE, drop_site, DETAIL_CALLS, 0, 0},
    {ENTRY_HANDLE, thin_handle, DETAIL_CALLS, 30, 0},
    {0},
};

const struct reducer calls_reducer = {.rules = rules,
                                      .create = files_create,
                                      .destroy = files_destroy,
                                      .end_thread = calls_end_thread,
                                      .finish = files_finish};

/* Calls as regions that are entered and left. They stay balanced whichever records are missing. */
#include <inttypes.h>

#include "base/hints.h"
#include "convert/replayer.h"
#include "convert/timeline_states.h"
#include "features/calls/convert_tallies.h"
#include "features/calls/loop_filter.h"
#include "format/call_names.h"

enum {
    FUNCTIONS_MAX = 1 << 16,
    DETACHED_NAMED_MAX = 8
};

struct called_function {
    uint32_t name; /* 0 until it is defined */
    uint32_t group;
    enum function_kind kind;
    uint32_t site; /* plus one; made when first needed */
    bool is_detached;
};

struct detached_function {
    uint32_t function;
    uint64_t time;
    uint64_t calls_per_s;
};

struct entered_call {
    uint32_t pending;
    uint32_t function;
    uint64_t level;
    uint64_t begin; /* as the kernel had it */
    bool unstarted;
    struct io_in_flight io;
};

/* An entry of a call or a wait, taken apart. */
struct call_entry {
    struct timeline_thread *thread;
    struct entered_call call;
    uint64_t flags;
    int64_t result;
    uint32_t stack;
    bool is_folded;
    bool is_beginning; /* and not a whole call, which has nothing inside */
    uint64_t word_count;
    const uint64_t *words;
};

/* A CPU's last stack, by depth. */
struct caller_path {
    GArray *frames;
    GArray *callers;
    uint32_t placed; /* outer frames whose caller is known */
};

struct call_replay {
    struct timeline *timeline;
    struct called_function functions[FUNCTIONS_MAX];
    GPtrArray *paths; /* by CPU */
    GArray *folded;
    struct io_replay io;
    struct tally_replay *tallies;
    uint32_t filters;
    GArray *dropped; /* by the filters that look ahead */
    uint64_t ends;
    GArray *detached;
    bool has_openmp;
    uint32_t result;
    uint32_t error;
    uint32_t unfinished;
    uint32_t unstarted;
    uint32_t continues;
    uint32_t lasted;
    uint32_t polls; /* this and the arguments are 0 until they are needed */
    uint32_t arguments[CALL_WORDS_MAX];
    uint64_t kept;
    uint64_t filtered;
    uint64_t stacks_lost;
    uint64_t returns_missed;
};

static void free_path(void *pointer)
{
    struct caller_path *path = pointer;
    if (path) {
        g_array_unref(path->frames);
        g_array_unref(path->callers);
    }
    g_free(path);
}

static void *create(struct timeline *timeline)
{
    struct catalog *catalog = timeline->catalog;
    struct call_replay *calls = g_new0(struct call_replay, 1);
    calls->timeline = calls->io.timeline = timeline;
    calls->paths = g_ptr_array_new_with_free_func(free_path);
    calls->folded = g_array_new(FALSE, FALSE, sizeof(struct frame));
    calls->detached = g_array_new(FALSE, FALSE, sizeof(struct detached_function));
    calls->result = catalog_attribute(catalog, "result", "what the call returned", OTF2_TYPE_INT64);
    calls->error = catalog_attribute(catalog, "errno", "why the system call failed", OTF2_TYPE_UINT32);
    calls->unfinished =
        catalog_attribute(catalog, "unfinished", "the call's return was not seen", OTF2_TYPE_UINT32);
    calls->unstarted =
        catalog_attribute(catalog, "unstarted", "the call began before the recording", OTF2_TYPE_UINT32);
    calls->continues = catalog_attribute(catalog, CONTINUES_ATTRIBUTE, "the call goes on in the next archive",
                                         OTF2_TYPE_UINT32);
    calls->lasted =
        catalog_attribute(catalog, LASTED_ATTRIBUTE, "nanoseconds since the call began", OTF2_TYPE_UINT64);
    timeline->holds_events = true;
    return calls;
}

static void destroy(void *state)
{
    struct call_replay *calls = state;
    g_ptr_array_unref(calls->paths);
    g_array_unref(calls->folded);
    io_replay_clear(&calls->io);
    g_clear_pointer(&calls->tallies, tally_replay_free);
    g_clear_pointer(&calls->dropped, g_array_unref);
    g_array_unref(calls->detached);
    g_free(calls);
}

static void preview(void *state, struct journal_reader *reader)
{
    struct call_replay *calls = state;
    if (calls->filters & (FILTER_LOOPS | FILTER_BLOCKS))
        calls->dropped = loop_filter_run(reader, calls->filters);
}

static void define_function(struct call_replay *calls, const struct journal_entry *entry)
{
    struct called_function *function = &calls->functions[entry_field(entry, FUNCTION_NUMBER) % FUNCTIONS_MAX];
    if (!function->name)
        *function = (struct called_function){catalog_string(calls->timeline->catalog, entry->texts[0]),
                                             catalog_string(calls->timeline->catalog, entry->texts[1]),
                                             MIN(entry_field(entry, FUNCTION_KIND), FUNCTION_OPENMP), 0,
                                             function->is_detached};
}

static uint32_t site_of(struct call_replay *calls, uint32_t number)
{
    struct catalog *catalog = calls->timeline->catalog;
    struct called_function *function = &calls->functions[number];
    if (!function->name && number < FIRST_PROBED_FUNCTION)
        *function = (struct called_function){catalog_format(catalog, "syscall_%u", number % SYSCALL_NUMBERS),
                                             catalog_string(catalog, SYSCALLS_GROUP), FUNCTION_SYSCALL, 0,
                                             function->is_detached};
    else if (!function->name)
        *function = (struct called_function){catalog_format(catalog, "[probe %u]", number),
                                             catalog_string(catalog, "[unknown]"), FUNCTION_PROBED, 0,
                                             function->is_detached};
    if (!function->site) {
        struct catalog_region region = {
            function->name, function->name, function->group, NO_REFERENCE, false, 0, 0};
        if (function->kind == FUNCTION_OPENMP ||
            strcmp(catalog->strings->pdata[function->group], OPENMP_GROUP) == 0)
            region.paradigm = OTF2_PARADIGM_OPENMP;
        calls->has_openmp |= region.paradigm == OTF2_PARADIGM_OPENMP;
        replayers_classify(function->kind, catalog->strings->pdata[function->name], &region);
        function->site = 1 + catalog_site(catalog, catalog_region(catalog, &region), NO_REFERENCE, NO_OFFSET);
    }
    return function->site - 1;
}

static uint32_t region_of(struct call_replay *calls, uint64_t function)
{
    uint32_t site = site_of(calls, function % FUNCTIONS_MAX);
    return catalog_site_at(calls->timeline->catalog, site)->region;
}

static struct tally_replay *tallies_of(struct call_replay *calls)
{
    if (!calls->tallies)
        calls->tallies = tally_replay_new(calls->timeline, &calls->io);
    return calls->tallies;
}

static struct caller_path *path_of(struct call_replay *calls, uint32_t cpu)
{
    if (cpu >= calls->paths->len)
        g_ptr_array_set_size(calls->paths, (int)cpu + 1);
    if (!calls->paths->pdata[cpu]) {
        struct caller_path *path = calls->paths->pdata[cpu] = g_new0(struct caller_path, 1);
        path->frames = g_array_new(FALSE, FALSE, sizeof(struct frame));
        path->callers = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    }
    return calls->paths->pdata[cpu];
}

static uint32_t place_path(struct call_replay *calls, struct caller_path *path, bool *is_folded)
{
    struct nesting *nesting = &calls->timeline->nesting;
    struct stack_folding *folding = calls->timeline->stacks.folding;
    const struct frame *frames = (const void *)path->frames->data;
    uint32_t depth = path->frames->len;
    nesting->stack_count++;
    *is_folded = folding && stack_folding_apply(folding, frames, depth, calls->folded);
    if (*is_folded) {
        uint32_t caller = NO_REFERENCE;
        for (guint level = 0; level < calls->folded->len; level++)
            caller = nesting_caller(nesting, caller, g_array_index(calls->folded, struct frame, level));
        nesting->folded_count++;
        return caller;
    }
    uint32_t *callers = (void *)g_array_set_size(path->callers, depth)->data;
    for (uint32_t level = path->placed; level < depth; level++)
        callers[level] = nesting_caller(nesting, level ? callers[level - 1] : NO_REFERENCE, frames[level]);
    path->placed = depth;
    return callers[depth - 1];
}

static uint32_t read_stack(struct call_replay *calls, const struct journal_entry *entry, uint32_t first,
                           bool *is_folded)
{
    struct stack_change change;
    if (!stack_decode(entry, first, &change))
        return NO_REFERENCE;
    struct caller_path *path = path_of(calls, entry->cpu);
    if (change.shared > path->frames->len)
        return NO_REFERENCE;
    struct frame *frames = (void *)g_array_set_size(path->frames, change.shared + change.added)->data;
    for (uint32_t i = 0; i < change.added; i++)
        frames[change.shared + i] = stack_change_frame(&change, i);
    path->placed = MIN(path->placed, change.shared);
    return place_path(calls, path, is_folded);
}

static struct timeline_thread *find_thread(struct timeline *timeline, uint64_t tid)
{
    struct timeline_thread *thread = timeline_find_thread(timeline, tid);
    if (thread && thread->process)
        return thread;
    session_add_orphan(timeline->session, timeline->now);
    return NULL;
}

static bool take_apart(struct call_replay *calls, const struct journal_entry *entry, struct call_entry *parts)
{
    uint64_t word_count = entry_field(entry, CALL_WORD_COUNT);
    if (word_count > CALL_WORDS_MAX || entry->field_count < CALL_WORDS + word_count)
        return false;
    uint64_t flags = entry->fields[CALL_FLAGS];
    uint64_t begin = entry->time - MIN(entry->fields[CALL_AGE], entry->time);
    *parts = (struct call_entry){
        .call = {.function = entry->fields[CALL_FUNCTION] % FUNCTIONS_MAX,
                 .level = entry->fields[CALL_LEVEL] % CALL_DEPTH_MAX,
                 .begin = flags & CALL_UNSTARTED ? 0 : begin},
        .flags = flags,
        .result = (int64_t)zigzag_decode(entry->fields[CALL_RESULT]),
        .is_beginning = entry->kind == ENTRY_CALL_BEGIN,
        .word_count = word_count,
        .words = entry->fields + CALL_WORDS,
    };
    parts->stack = read_stack(calls, entry, CALL_WORDS + (uint32_t)word_count, &parts->is_folded);
    parts->call.unstarted = parts->call.begin < calls->timeline->session->start;
    parts->thread = find_thread(calls->timeline, entry->fields[CALL_TID]);
    return parts->thread;
}

static bool is_io(const struct call_entry *parts)
{
    return call_is_io(parts->call.function, parts->flags, parts->word_count);
}

static void add_attribute(struct call_replay *calls, struct timeline_thread *thread, uint64_t time,
                          uint32_t attribute, uint64_t value)
{
    states_add_past_event(calls->timeline, thread,
                          (struct track_event){time, TRACK_ATTRIBUTE, attribute, value});
}

static struct entered_call *innermost(const struct timeline_thread *thread)
{
    GArray *open = thread->open_calls;
    return open && open->len ? &g_array_index(open, struct entered_call, open->len - 1) : NULL;
}

static void add_arguments(struct call_replay *calls, const struct call_entry *parts, uint64_t time)
{
    for (unsigned i = 0; i < parts->word_count; i++) {
        if (!calls->arguments[i]) {
            g_autofree char *name = g_strdup_printf("arg%u", i);
            calls->arguments[i] =
                catalog_attribute(calls->timeline->catalog, name, "an argument", OTF2_TYPE_INT64);
        }
        add_attribute(calls, parts->thread, time, calls->arguments[i], parts->words[i]);
    }
}

/* A probed function's calls nest as it recurses. With callers of their own, each chain of them would differ.
 */
static uint32_t callers_of(struct call_replay *calls, const struct call_entry *parts)
{
    const GArray *open = parts->thread->open_calls;
    for (guint i = parts->is_folded && open ? open->len : 0; i-- > 0;) {
        if (g_array_index(open, struct entered_call, i).function == parts->call.function) {
            struct frame mark = {stack_folding_mark(calls->timeline->stacks.folding, false),
                                 BINARY_ID_FOLDED};
            return nesting_caller(&calls->timeline->nesting, NO_REFERENCE, mark);
        }
    }
    return parts->stack;
}

static void enter(struct call_replay *calls, const struct call_entry *parts)
{
    struct timeline *timeline = calls->timeline;
    struct timeline_thread *thread = parts->thread;
    struct entered_call call = parts->call;
    /* Without an entry, it has lasted only if the thread was found waiting in it. */
    uint64_t time =
        call.begin || (parts->flags & CALL_FOUND) ? MIN(call.begin, timeline->now) : timeline->now;
    uint32_t site = site_of(calls, call.function);
    enum pending_kind kind =
        calls->functions[call.function].kind == FUNCTION_SYSCALL ? PENDING_KERNEL : PENDING_FUNCTION;
    struct pending_context pending = {thread->pending, callers_of(calls, parts), site, kind};
    thread->pending = call.pending = parts->is_beginning ? nesting_open(&timeline->nesting, pending)
                                                         : nesting_add(&timeline->nesting, pending);
    if (parts->flags & CALL_INSTANT)
        add_arguments(calls, parts, time);
    states_add_past_event(timeline, thread, (struct track_event){time, TRACK_PENDING_ENTER, call.pending, 0});
    if (is_io(parts))
        io_replay_begin(&calls->io, thread, time, parts->words, &call.io);
    const struct active_replayer *owner =
        replayers_find_owner(timeline, calls->functions[call.function].kind);
    if (owner)
        owner->replayer->enter_call(owner->state, thread, call.begin, time);
    if (!thread->open_calls)
        thread->open_calls = g_array_new(FALSE, FALSE, sizeof call);
    g_array_append_val(thread->open_calls, call);
    calls->kept++;
    calls->stacks_lost += (parts->flags & CALL_STACK_LOST) != 0;
}

static void add_polls(struct call_replay *calls, struct timeline_thread *thread, uint64_t count)
{
    if (!calls->polls)
        calls->polls =
            catalog_attribute(calls->timeline->catalog, "polls",
                              "calls in a row; all but one are among the filtered calls", OTF2_TYPE_UINT64);
    add_attribute(calls, thread, calls->timeline->now, calls->polls, count);
}

static bool outlives_archive(const struct timeline *timeline, const struct timeline_thread *thread)
{
    return timeline->session->is_continued && timeline->now >= timeline->session->end &&
           thread->exit_status < 0;
}

/* Without `end`, its return was not seen. */
static void leave(struct call_replay *calls, struct timeline_thread *thread, const struct call_entry *end)
{
    uint64_t now = calls->timeline->now;
    struct entered_call *call = innermost(thread);
    const struct called_function *function = &calls->functions[call->function];
    const struct active_replayer *owner = replayers_find_owner(calls->timeline, function->kind);
    if (owner)
        owner->replayer->leave_call(owner->state, thread, call->begin,
                                    calls->timeline->catalog->strings->pdata[function->name], end);
    if (end && is_io(end))
        io_replay_end(&calls->io, thread, end->words, end->result, &call->io);
    else
        io_replay_cancel(&calls->io, thread, &call->io);
    if (!end)
        add_attribute(calls, thread, now, calls->unfinished, true);
    else if (!(end->flags & (CALL_INSTANT | CALL_WITHOUT_RESULT)))
        add_attribute(calls, thread, now, calls->result, (uint64_t)end->result);
    if (end && call->function < FIRST_PROBED_FUNCTION && end->result < 0 && end->result >= -ERRNO_MAX)
        add_attribute(calls, thread, now, calls->error, (uint64_t)-end->result);
    if (end && (end->flags & CALL_OF_POLLS) && end->word_count)
        add_polls(calls, thread, end->words[0]);
    if (call->unstarted)
        add_attribute(calls, thread, now, calls->unstarted, true);
    if (call->unstarted && call->begin)
        add_attribute(calls, thread, now, calls->lasted, now - MIN(call->begin, now));
    if (!end && outlives_archive(calls->timeline, thread))
        add_attribute(calls, thread, now, calls->continues, true);
    states_add_past_event(calls->timeline, thread,
                          (struct track_event){now, TRACK_PENDING_LEAVE, call->pending, 0});
    thread->open_calls->len--;
    thread->pending = innermost(thread) ? innermost(thread)->pending : NO_REFERENCE;
}

static bool is_open(const struct timeline_thread *thread, const struct entered_call *call)
{
    for (guint i = thread->open_calls ? thread->open_calls->len : 0; i-- > 0;) {
        const struct entered_call *open = &g_array_index(thread->open_calls, struct entered_call, i);
        if (open->level <= call->level)
            return open->level == call->level && open->function == call->function &&
                   open->begin == call->begin;
    }
    return false;
}

static void leave_from_level(struct call_replay *calls, struct timeline_thread *thread, uint64_t level)
{
    while (innermost(thread) && innermost(thread)->level >= level)
        leave(calls, thread, NULL);
}

/* What the loader found at the start holds only for a thread that has not run since. */
static bool still_waits(const struct timeline *timeline, const struct timeline_thread *thread)
{
    return !thread->has_called && (!thread->state_known || !timeline->session->scheduling);
}

static void read_call(struct call_replay *calls, const struct journal_entry *entry)
{
    struct timeline *timeline = calls->timeline;
    struct call_entry parts;
    bool repeats = entry->kind == ENTRY_CALL_END && entry->stream == STREAM_CALLS &&
                   loop_filter_drops(calls->dropped, calls->ends++);
    if (!take_apart(calls, entry, &parts))
        return;
    struct timeline_thread *thread = parts.thread;
    if ((parts.flags & CALL_FOUND) && !still_waits(timeline, thread))
        return;
    if (entry->kind == ENTRY_WAIT_STACK) {
        thread->wait_stack = parts.stack;
        return;
    }
    if (entry->kind == ENTRY_TALLY_SITE) {
        struct pending_context site = {NO_REFERENCE, parts.stack, site_of(calls, parts.call.function),
                                       PENDING_FUNCTION};
        thread->tally_site = (struct tally_site){nesting_add(&timeline->nesting, site), NO_REFERENCE};
        return;
    }
    bool known = is_open(thread, &parts.call);
    if (known && entry->kind == ENTRY_CALL_BEGIN)
        return;
    if (parts.flags & CALL_BY_OTHER) {
        states_split_wait(timeline, thread);
    } else if (!(parts.flags & CALL_FOUND) || entry->kind == ENTRY_CALL_END) {
        states_saw_running(timeline, thread, NO_CPU);
        thread->has_called = true;
    }
    leave_from_level(calls, thread, parts.call.level + known);
    if (repeats && !known) {
        tally_replay_drop(tallies_of(calls), thread, region_of(calls, parts.call.function), entry);
        calls->filtered++;
        return;
    }
    if (!known)
        enter(calls, &parts);
    if (entry->kind == ENTRY_CALL_END) {
        calls->returns_missed += parts.flags & CALL_UNFINISHED;
        leave(calls, thread, parts.flags & CALL_UNFINISHED ? NULL : &parts);
    }
}

static void read_tally(struct call_replay *calls, const struct journal_entry *entry)
{
    struct timeline *timeline = calls->timeline;
    struct timeline_thread *thread = find_thread(timeline, entry_field(entry, TALLY_TID));
    if (!thread)
        return;
    tally_replay_read(tallies_of(calls), thread, region_of(calls, entry_field(entry, TALLY_FUNCTION)), entry);
    calls->filtered += entry_field(entry, TALLY_COUNT);
    /* A system call such as exit has no return to miss. */
    if (entry_field(entry, TALLY_FUNCTION) >= FIRST_PROBED_FUNCTION)
        calls->returns_missed += entry_field(entry, TALLY_UNFINISHED);
}

static void read_detached(struct call_replay *calls, const struct journal_entry *entry)
{
    struct detached_function detached = {entry_field(entry, DETACHED_FUNCTION) % FUNCTIONS_MAX, entry->time,
                                         entry_field(entry, DETACHED_CALLS_PER_S)};
    if (!calls->functions[detached.function].is_detached)
        g_array_append_val(calls->detached, detached);
    calls->functions[detached.function].is_detached = true;
}

static void read_entry(void *state, const struct journal_entry *entry)
{
    struct call_replay *calls = state;
    struct timeline *timeline = calls->timeline;
    if (entry->kind == ENTRY_CALL_SETTINGS) {
        calls->filters = (uint32_t)entry_field(entry, CALL_SETTINGS_FILTERS);
        timeline->wait_threshold = entry_field(entry, CALL_SETTINGS_WAIT_THRESHOLD);
        if (entry_field(entry, CALL_SETTINGS_OFF_CPU))
            timeline->woken_by =
                catalog_attribute(timeline->catalog, "woken_by", "what ended the wait", OTF2_TYPE_STRING);
    } else if (entry->kind == ENTRY_FUNCTION) {
        define_function(calls, entry);
    } else if (entry->kind == ENTRY_DETACHED) {
        read_detached(calls, entry);
    } else if (entry->kind == ENTRY_HANDLE) {
        io_replay_read_handle(&calls->io, entry);
    } else if (entry->kind == ENTRY_CALL_TALLY) {
        read_tally(calls, entry);
    } else {
        read_call(calls, entry);
    }
}

static void end_thread(void *state, struct timeline_thread *thread)
{
    struct call_replay *calls = state;
    if (calls->tallies)
        tally_replay_end_thread(calls->tallies, thread);
    if (innermost(thread))
        states_end_wait(calls->timeline, thread);
    leave_from_level(calls, thread, 0);
    g_clear_pointer(&thread->open_calls, g_array_unref);
}

/* On a location of their own, so that the timeline shows them and a view knows from when its totals are too
 * low. */
static void mark_detached(void *state)
{
    struct call_replay *calls = state;
    struct timeline *timeline = calls->timeline;
    struct session *session = timeline->session;
    if (calls->detached->len == 0)
        return;
    struct timeline_place *place =
        timeline_add_place(timeline, "detached probes", "[recorder]", OTF2_LOCATION_TYPE_METRIC);
    struct metric_member member = {DETACHED_METRIC,
                                   "the rate of the region's calls when its probes were taken off",
                                   "1/s",
                                   OTF2_METRIC_ABSOLUTE_POINT,
                                   OTF2_TYPE_UINT64,
                                   0};
    uint32_t metric =
        metrics_add_instance(&timeline->metrics, metrics_add_class(&timeline->metrics, &member, 1, false),
                             place, (struct metric_scope){.kind = METRIC_OF_HOST});
    uint32_t attribute =
        catalog_attribute(timeline->catalog, "region", "the function that was called", OTF2_TYPE_REGION);
    g_autoptr(GString) names = g_string_new(NULL);
    uint64_t time = session->start;
    for (guint i = 0; i < calls->detached->len; i++) {
        const struct detached_function *detached =
            &g_array_index(calls->detached, struct detached_function, i);
        time = CLAMP(detached->time, time, session->end);
        track_add(
            timeline->store, &place->track,
            (struct track_event){time, TRACK_ATTRIBUTE, attribute, region_of(calls, detached->function)});
        track_add(timeline->store, &place->track,
                  (struct track_event){time, TRACK_OPERAND, 0, detached->calls_per_s});
        track_add(timeline->store, &place->track, (struct track_event){time, TRACK_METRIC, metric, 0});
        if (i < DETACHED_NAMED_MAX)
            g_string_append_printf(
                names, "%s%s at %.3f s", i ? ", " : "",
                (const char *)timeline->catalog->strings->pdata[calls->functions[detached->function].name],
                (double)(time - session->start) / 1e9);
    }
    if (calls->detached->len > DETACHED_NAMED_MAX)
        g_string_append_printf(names, " and %u more", calls->detached->len - DETACHED_NAMED_MAX);
    g_autofree char *notice = g_strdup_printf("probes were detached to stay within --max-overhead, so their "
                                              "totals are lower bounds: %s. --max-overhead 100 keeps them.",
                                              names->str);
    session_add_notice(session, notice);
}

static void summarize(void *state, GString *text)
{
    const struct call_replay *calls = state;
    if (calls->kept + calls->filtered == 0)
        return;
    g_string_append_printf(
        text, "\ncalls: %" PRIu64 ", of which %" PRIu64 " are on the timeline (--view calls%s%s)",
        calls->kept + calls->filtered, calls->kept, calls->io.handles.used ? ", --view io" : "",
        calls->has_openmp ? ", --view openmp" : "");
    uint64_t stacks_lost =
        calls->stacks_lost - MIN(calls->timeline->nesting.lost_stacks_found, calls->stacks_lost);
    if (stacks_lost)
        g_string_append_printf(
            text, "\n  %" PRIu64 " have [truncated] for a stack, mostly because a ring was filling up%s",
            stacks_lost, hint_applies("raise -m") ? " (raise -m)" : "");
    if (calls->returns_missed)
        g_string_append_printf(text,
                               "\n  %" PRIu64
                               " returns were missed: left by a jump or an exception, or nested over %u deep",
                               calls->returns_missed, CALL_DEPTH_MAX);
}

static uint32_t find_region(void *state, uint64_t function)
{
    return region_of(state, function);
}

const struct replayer calls_replayer = {
    .first_kind = ENTRY_CALL_SETTINGS,
    .last_kind = ENTRY_WAIT_STACK,
    .later_kind = ENTRY_TALLY_SITE,
    .find_region = find_region,
    .create = create,
    .destroy = destroy,
    .preview = preview,
    .read = read_entry,
    .close = mark_detached,
    .end_thread = end_thread,
    .summarize = summarize,
};

/* Scheduling. A stay off the CPU is kept whole if it is long, and is otherwise added to its thread's tally.
 */
#include "format/calls.h"
#include "journal/thinning/pass.h"

static bool is_whole(const struct thinning *thinning)
{
    return thinning->levels[DETAIL_WAITS] == 0;
}

/* NULL where nothing is counted. */
static uint64_t *tally_of(struct thinning *thinning, const struct thin_thread *thread, uint64_t from)
{
    const struct thin_thread *owner = thread->life.owner;
    if (!owner || !thread->process)
        return NULL;
    /* On a tie, a thread's end is replayed first. */
    uint64_t time = thinning->pass.now - (thinning->pass.now == thread->end);
    struct sum *sum = pass_sum(thinning, (struct sum_key){.thread = owner},
                               &(struct journal_entry){.kind = ENTRY_WAIT_TALLY,
                                                       .time = time,
                                                       .field_count = WAITS_FIELDS,
                                                       .stream = STREAM_SCHED,
                                                       .cpu = CPU_OF_TALLIES});
    sum->began = MIN(sum->began, from);
    sum->fields[WAITS_TID] = owner->life.fields[THREAD_TID];
    sum->fields[WAITS_SPAN] = sum->entry.time - sum->began;
    return sum->fields;
}

void waits_count_thread(struct thinning *thinning, struct thin_thread *thread)
{
    uint64_t *tally = tally_of(thinning, thread, thinning->pass.now);
    if (tally)
        tally[WAITS_THREADS]++;
}

/* It has been in the state `past` since its last change. */
static void change_state(struct thinning *thinning, struct thin_thread *thread, enum task_state past,
                         enum task_state next)
{
    struct thin_life *life = &thread->life;
    uint64_t time = thinning->pass.now - life->since;
    if (past == STATE_RUNNING) {
        uint64_t hidden = MIN(life->hidden_waits, time);
        time -= hidden;
        life->hidden_waits -= hidden;
    }
    if (!thinning->pass.out && past == STATE_RUNNING)
        thread->weight += time;
    bool is_shown = past == STATE_RUNNING ? !thread_is_folded(thread) : life->keeps_wait;
    uint64_t *tally = is_shown || !thinning->pass.out ? NULL : tally_of(thinning, thread, life->since);
    if (tally) {
        tally[WAITS_IN_STATE + past] += time;
        tally[WAITS_COUNT] += past != STATE_RUNNING;
    }
    life->state = next;
    life->state_known = true;
    life->since = thinning->pass.now;
}

static void end_wait(struct thinning *thinning, struct thin_thread *thread)
{
    span_close(thinning, &thread->life.wait_span, thread->life.left_cpu_at);
    span_close(thinning, &thread->life.stack_span, thread->life.left_cpu_at);
}

static void emit_half(struct thinning *thinning, uint32_t cpu, uint64_t from, uint64_t to, uint64_t state)
{
    pass_emit(thinning, &(struct journal_entry){
                            .kind = ENTRY_SWITCH,
                            .time = thinning->pass.now,
                            ENTRY_FIELDS([SCHED_FROM] = from, [SCHED_TO] = to, [SCHED_STATE] = state),
                            .stream = STREAM_SCHED,
                            .cpu = cpu});
}

static void leave_cpu(struct thinning *thinning, uint32_t cpu, uint64_t tid, uint64_t state)
{
    struct thin_thread *thread = threads_find(thinning, tid);
    if (!thread)
        return;
    struct thin_life *life = &thread->life;
    /* The switch that brought it back was lost, or the timeline would not learn that it runs. */
    bool must_show = !life->state_shown || (life->state != STATE_RUNNING && life->keeps_wait);
    change_state(thinning, thread, STATE_RUNNING,
                 state > STATE_RUNNING && state < STATE_EXITED ? state : STATE_SLEEPING);
    span_close(thinning, &life->wait_span, life->left_cpu_at);
    life->wait_span = span_open(thinning);
    life->left_cpu_at = thinning->pass.now;
    life->keeps_wait =
        life->owner == thread && (must_show || span_stays(thinning, life->wait_span, DETAIL_WAITS));
    life->state_shown = true;
    if (life->keeps_wait && thread->process && !is_whole(thinning))
        emit_half(thinning, cpu, tid, TID_IDLE, state);
}

static void take_cpu(struct thinning *thinning, uint32_t cpu, uint64_t tid)
{
    struct thin_thread *thread = threads_find(thinning, tid);
    if (!thread)
        return;
    struct thin_life *life = &thread->life;
    bool ran = life->state_known && life->state == STATE_RUNNING;
    change_state(thinning, thread, ran ? STATE_RUNNING : STATE_RUNNABLE, STATE_RUNNING);
    end_wait(thinning, thread);
    if (life->keeps_wait && thread->process && !is_whole(thinning))
        emit_half(thinning, cpu, TID_IDLE, tid, 0);
    life->cpu = cpu;
    life->keeps_wait = false;
    life->state_shown = true;
}

static void emit_if_whole(struct thinning *thinning, const struct journal_entry *entry)
{
    if (is_whole(thinning) && thinning->pass.in_window)
        pass_emit(thinning, entry);
}

void thin_switch(struct thinning *thinning, const struct journal_entry *entry)
{
    leave_cpu(thinning, entry->cpu, entry_field(entry, SCHED_FROM), entry_field(entry, SCHED_STATE));
    take_cpu(thinning, entry->cpu, entry_field(entry, SCHED_TO));
    emit_if_whole(thinning, entry);
}

void thin_offline(struct thinning *thinning, const struct journal_entry *entry)
{
    leave_cpu(thinning, (uint16_t)entry_field(entry, OFFLINE_CPU), entry_field(entry, OFFLINE_LAST_TID),
              STATE_SLEEPING);
    emit_if_whole(thinning, entry);
}

void thin_wake(struct thinning *thinning, const struct journal_entry *entry)
{
    struct thin_thread *thread = threads_find(thinning, entry_field(entry, SCHED_TO));
    if (!thread)
        return;
    struct thin_life *life = &thread->life;
    if (life->state_known && life->state != STATE_SLEEPING && life->state != STATE_BLOCKED) {
        /* It may have overtaken a switch, which then begins no sleep. */
        emit_if_whole(thinning, entry);
        return;
    }
    change_state(thinning, thread, life->state == STATE_BLOCKED ? STATE_BLOCKED : STATE_SLEEPING,
                 STATE_RUNNABLE);
    if (life->keeps_wait && thread->process)
        pass_emit(thinning, entry);
}

void thin_state(struct thinning *thinning, const struct journal_entry *entry)
{
    struct thin_thread *thread = threads_find(thinning, entry_field(entry, STATE_TID));
    if (thread && !thread->life.state_known && entry_field(entry, STATE_VALUE) < STATE_EXITED) {
        thread->life.state = entry_field(entry, STATE_VALUE);
        thread->life.cpu = (uint16_t)entry_field(entry, STATE_CPU);
    }
    if (thinning->pass.in_window && (!thread || !thread_is_folded(thread)))
        pass_emit(thinning, entry);
}

void waits_end_thread(struct thinning *thinning, struct thin_thread *thread, bool exited)
{
    struct thin_life *life = &thread->life;
    if (life->fields[THREAD_FLAGS] & THREAD_IS_AGGREGATE)
        return;
    if (!thinning->scheduling) {
        thread->weight += thinning->pass.out ? 0 : thinning->pass.now - life->since;
        return;
    }
    change_state(thinning, thread, exited && !life->state_known ? STATE_RUNNING : life->state, STATE_RUNNING);
    end_wait(thinning, thread);
}

void thin_wait_stack(struct thinning *thinning, const struct journal_entry *entry)
{
    uint32_t first = CALL_WORDS + (uint32_t)MIN(entry_field(entry, CALL_WORD_COUNT), CALL_WORDS_MAX);
    bool has_stack = pass_follow_stack(thinning, entry, first);
    struct thin_thread *thread = threads_find(thinning, entry_field(entry, CALL_TID));
    if (!thread)
        return;
    span_close(thinning, &thread->life.stack_span, thinning->pass.now);
    thread->life.stack_span = span_open(thinning);
    if (!has_stack || threads_will_be_folded(thinning, thread) ||
        !span_stays(thinning, thread->life.stack_span, DETAIL_WAITS))
        return;
    memcpy(thinning->fields, entry->fields, first * sizeof *entry->fields);
    pass_emit_with_stack(thinning, entry, first);
}

void thin_wait_tally(struct thinning *thinning, const struct journal_entry *entry)
{
    struct thin_thread *thread = threads_find(thinning, entry_field(entry, WAITS_TID));
    if (!thread || !thinning->pass.in_window)
        return;
    /* Of one that began before the window, only its share counts. */
    uint64_t span = entry_field(entry, WAITS_SPAN);
    uint64_t inside = MIN(span, thinning->pass.now - thinning->start);
    uint64_t *tally = tally_of(thinning, thread, thinning->pass.now - inside);
    for (int field = WAITS_COUNT; tally && field < WAITS_FIELDS; field++) {
        uint64_t amount = field == WAITS_SPAN ? 0 : entry_field(entry, field);
        if (inside < span)
            amount = (uint64_t)((unsigned __int128)amount * inside / span);
        tally[field] += amount;
        if (field > WAITS_IN_STATE + STATE_RUNNING)
            thread->life.hidden_waits += amount;
        else if (field == WAITS_IN_STATE + STATE_RUNNING && !thinning->pass.out)
            thread->weight += amount;
    }
}

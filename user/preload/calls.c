#include "preload/calls.h"

#include <sys/param.h>

enum {
    /* No sample or switch fits into a shorter call. */
    ROOMY_CALL_NS = 1000,
    KEPT_RUN_NS = 100000,
    /* Between polls: a gap that is only the loop; one that may be an interrupt; the CPU time of a nap. */
    LOOP_GAP_NS = 2000,
    INTERRUPT_GAP_NS = 200000,
    NAP_CPU_NS = 50000,
    CREDIT_SHARE = 16,
    CPU_READING_NS = 25000,
    RUNS_SKIPPED_MAX = 256,
    FEW_MESSAGE_ROWS = 64,
};

static uint64_t relaxed(const _Atomic uint64_t *word)
{
    return atomic_load_explicit(word, memory_order_relaxed);
}

static void hide_open_call(struct preload_open_call *open)
{
    atomic_store_explicit(&open->begin, 0, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
}

static uint16_t find_path(const struct traced_call *call)
{
    struct calling_thread *thread = call->thread;
    if (!thread->paths)
        return 0;
    uint16_t path = call_paths_find(thread->paths, call->frame, call->return_address);
    if (path || ring_look(&thread->ring) < PRELOAD_RING_BYTES / 8)
        return path;
    if (call_paths_are_full(thread->paths)) {
        /* Totals and an open run name paths by their numbers. */
        if (thread->run.return_address || !totals_flush(&thread->totals, &thread->ring, call->begin))
            return 0;
        call_paths_forget(thread->paths);
    }
    /* A run's own records are still to come, and must not be older than this one. */
    uint64_t time = thread->run.return_address ? relaxed(&call_open(call)->begin) : call->begin;
    return call_paths_add(thread->paths, call->frame, call->return_address, &thread->ring, time);
}

RARE static void count_calls(const struct traced_call *call, uint64_t count, uint64_t total_ns,
                             uint64_t each_ns, const struct preload_call *io)
{
    uint64_t bin = duration_bin(each_ns);
    uint64_t bytes = io && io->file ? (uint64_t)MAX(io->result, 0) : 0;
    struct total_key key = {.site = total_site(call->function, call->path, bin, MPI_COUNTED),
                            .comm = call->comm.size ? call->comm.comm : 0,
                            .envelope = io ? io->file : 0};
    struct preload_total *row = totals_find(&call->thread->totals, &call->thread->ring, key);
    if (row) {
        row->until = call->end;
        row->count += count;
        row->total_ns += total_ns;
        row->least_ns = MIN(row->least_ns, each_ns);
        row->most_ns = MAX(row->most_ns, each_ns);
        row->event.bytes += bytes;
        return;
    }
    struct preload_total part = {.header = {.function = call->function, .path = call->path},
                                 .until = call->end,
                                 .count = count,
                                 .total_ns = total_ns,
                                 .least_ns = each_ns,
                                 .most_ns = each_ns,
                                 .bin = bin,
                                 .file = io ? io->file : 0,
                                 .event = {.bytes = bytes, .kind = MPI_COUNTED}};
    if (call->comm.size) {
        part.event.comm = call->comm.comm;
        part.event.rank = call->comm.rank;
        part.event.size = call->comm.size;
        part.event.first_side = call->comm.first_side;
        part.event.maker = call->comm.maker;
    }
    totals_add(&call->thread->totals, &call->thread->ring, part);
}

static void keep(struct traced_call *call)
{
    call->is_kept = true;
    if (call->end - call->begin < ROOMY_CALL_NS && !(settings.flags & PRELOAD_MARKS_BEGINNINGS))
        return;
    struct preload_call *record =
        ring_reserve(&call->thread->ring, (struct preload_header){call->begin, PRELOAD_BEGIN, sizeof *record,
                                                                  call->function, call->path});
    if (record)
        *record = (struct preload_call){record->header, call->begin, 0, call_open(call)->amount,
                                        call_open(call)->file};
}

static void choose_mode(struct calling_thread *thread, uint64_t begin, uint64_t now)
{
    struct ring_writer *ring = &thread->ring;
    if (ring->is_crowded && (settings.flags & PRELOAD_KEEPS_ALL))
        ring_wait(ring);
    else if (ring->is_crowded)
        ring_look(ring);
    bool only_counts = settings.flags & PRELOAD_ONLY_TOTALS;
    bool has_allowance =
        only_counts || (settings.flags & PRELOAD_KEEPS_ALL) || allowance_remains(&thread->allowance, now);
    /* A long wait needs its message. Totals then begin new rows, which must not crowd out their tags. */
    bool is_long = now - begin >= PRELOAD_LONG_CALL_NS && thread->totals.message_rows < FEW_MESSAGE_ROWS;
    if (!only_counts && (has_allowance || is_long) && !ring->is_crowded) {
        if (thread->counting_since)
            ring->memory->is_counting = thread->counting_since = 0;
    } else if (!thread->counting_since) {
        ring->memory->is_counting = thread->counting_since = begin;
        if (!only_counts)
            ring->memory->shortages |= has_allowance ? PRELOAD_RING_FULL : PRELOAD_OVER_RATE;
    }
}

void call_finish(struct traced_call *call, const struct preload_call *outcome)
{
    struct calling_thread *thread = call->thread;
    uint64_t duration = call->end - call->begin;
    uint64_t count = MAX(call->polls, 1);
    if (!call->is_kept &&
        (thread->counting_since
             ? duration >= PRELOAD_LONG_CALL_NS && !(settings.flags & PRELOAD_ONLY_TOTALS) &&
                   ring_look(&thread->ring) >= PRELOAD_RECORD_BYTES_MAX
             : duration >= MIN(settings.least_ns, PRELOAD_LONG_CALL_NS) || outcome->file))
        keep(call);
    if (call->is_kept) {
        struct preload_call *record =
            ring_reserve(&thread->ring, (struct preload_header){call->end, PRELOAD_END, sizeof *record,
                                                                call->function, call->path});
        if (record)
            *record = (struct preload_call){record->header, call->begin, outcome->result,
                                            count > 1 ? count : outcome->amount, outcome->file};
        thread->allowance.records--;
        ring_publish(&thread->ring);
        if (count > 1)
            count_calls(call, count - 1, 0, duration / count, NULL);
    } else {
        count_calls(call, count, duration, count > 1 ? duration / count : duration, outcome);
    }
    if (atomic_load_explicit(&calls_without_ring, memory_order_relaxed))
        counter_add(&thread->ring.memory->lost, atomic_exchange(&calls_without_ring, 0));
    if (thread->totals.due && call->end >= thread->totals.due)
        totals_flush(&thread->totals, &thread->ring, call->end);
}

RARE static void end_run(struct calling_thread *thread)
{
    struct preload_open_call *open = &thread->ring.memory->open;
    struct traced_call run = {.thread = thread,
                              .function = open->function,
                              .path = open->path,
                              .begin = relaxed(&open->begin),
                              .end = relaxed(&open->until),
                              .polls = relaxed(&open->polls)};
    hide_open_call(open);
    thread->run.return_address = NULL;
    uint64_t duration = run.end - run.begin;
    if (duration < KEPT_RUN_NS) {
        count_calls(&run, run.polls, duration, duration / run.polls, NULL);
        if (run.end >= thread->totals.due)
            totals_flush(&thread->totals, &thread->ring, run.end);
        return;
    }
    choose_mode(thread, run.begin, run.end);
    call_finish(&run, &(struct preload_call){0});
}

static void read_cpu_time(struct poll_run *run, uint64_t now)
{
    run->cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    run->cpu_read_at = now;
}

/* A thread that computes between its polls is not waiting. One that sleeps, or is preempted, still is. */
RARE static bool bridges_gap(struct poll_run *run, uint64_t from, uint64_t to)
{
    uint64_t gap = to - from;
    if (gap <= INTERRUPT_GAP_NS && (int64_t)gap <= run->credit_ns) {
        run->credit_ns -= (int64_t)gap;
        return true;
    }
    /* Beside so long a gap a reading costs little, and the thread may have gone from computing to napping. */
    if (gap >= NAP_CPU_NS)
        run->runs_to_skip = 0;
    if (!run->cpu_read_at)
        return false;
    uint64_t cpu_before = run->cpu_ns + (from - MIN(from, run->cpu_read_at));
    read_cpu_time(run, to);
    uint64_t used = run->cpu_ns - MIN(run->cpu_ns, cpu_before);
    uint64_t allowed = MIN(gap / 2, NAP_CPU_NS + (uint64_t)MIN(run->credit_ns, INTERRUPT_GAP_NS));
    run->last_skipped = used <= allowed ? 0 : MIN(2 * run->last_skipped + 1, RUNS_SKIPPED_MAX);
    run->runs_to_skip = run->last_skipped;
    return used <= allowed;
}

void call_begin(struct traced_call *call)
{
    struct calling_thread *thread = call->thread;
    struct poll_run *run = &thread->run;
    call->begin = clock_time(&thread->clock);
    counter_add(&thread->ring.memory->calls, 1);
    if (run->return_address) {
        uint64_t until = relaxed(&call_open(call)->until);
        call->joins_run =
            call->is_poll && (call->begin - until <= LOOP_GAP_NS || bridges_gap(run, until, call->begin));
        if (call->joins_run)
            return;
        end_run(thread);
    }
    /* It is still shown if an exception or a jump has left the last call. */
    hide_open_call(call_open(call));
    call_open(call)->amount = call_open(call)->file = call_open(call)->event_count = 0;
}

void call_show(struct traced_call *call)
{
    struct preload_open_call *open = call_open(call);
    open->function = call->function;
    open->path = call->path = find_path(call);
    atomic_store_explicit(&open->polls, 1, memory_order_relaxed);
    atomic_store_explicit(&open->until, call->is_poll ? call->begin : 0, memory_order_relaxed);
    atomic_store_explicit(&open->begin, call->begin, memory_order_release);
}

static bool is_like_first_poll(const struct traced_call *call)
{
    return call->return_address == call->thread->run.return_address &&
           call->function == call_open(call)->function;
}

void call_end(struct traced_call *call)
{
    struct calling_thread *thread = call->thread;
    struct preload_open_call *open = call_open(call);
    if (call->joins_run && is_like_first_poll(call)) {
        call->begin = relaxed(&open->begin);
        call->path = open->path;
        call->polls = relaxed(&open->polls) + 1;
        thread->run.return_address = NULL;
    } else if (call->joins_run) {
        end_run(thread);
        call->path = find_path(call);
    }
    /* First, so that a call which the recorder has seen open for long is also long by its own times. */
    hide_open_call(open);
    call->end = clock_time(&thread->clock);
    choose_mode(thread, call->begin, call->end);
}

static void begin_run(struct poll_run *run, const struct traced_call *call)
{
    run->return_address = call->return_address;
    run->credit_ns = 0;
    run->cpu_read_at = 0;
    if (run->runs_to_skip)
        run->runs_to_skip--;
    else
        read_cpu_time(run, call->end);
}

void call_fail_poll(struct traced_call *call)
{
    struct calling_thread *thread = call->thread;
    struct poll_run *run = &thread->run;
    struct preload_open_call *open = call_open(call);
    if (settings.flags & PRELOAD_KEEPS_ALL) {
        call_end(call);
        call_finish(call, &(struct preload_call){0});
        return;
    }
    call->end = clock_time(&thread->clock);
    if (!call->joins_run) {
        begin_run(run, call);
    } else if (is_like_first_poll(call)) {
        counter_add(&open->polls, 1);
    } else {
        /* Its time is a part of the run's. */
        call->path = find_path(call);
        count_calls(call, 1, 0, call->end - call->begin, NULL);
    }
    run->credit_ns += (int64_t)(call->end - call->begin + CREDIT_SHARE - 1) / CREDIT_SHARE;
    atomic_store_explicit(&open->until, call->end, memory_order_relaxed);
    if (call->end - (run->cpu_read_at ? run->cpu_read_at : relaxed(&open->begin)) > CPU_READING_NS)
        read_cpu_time(run, call->end);
}

static bool begins_call(const struct mpi_event *event)
{
    return event->kind <= MPI_COLLECTING || (event->kind >= MPI_PUTTING && event->kind < MPI_NOTIFYING);
}

RARE static void count_event(struct traced_call *call, const struct mpi_event *event, uint64_t since)
{
    uint64_t bytes = event->kind == MPI_GETTING ? event->other : event->bytes;
    uint64_t bin = bytes ? 64 - (uint64_t)__builtin_clzll(bytes) : 0;
    /* Tags are there to pair the kept messages, and a profile has none. */
    int32_t tag = settings.flags & PRELOAD_ONLY_TOTALS ? MPI_ANY : event->tag;
    struct total_key key = {total_site(call->function, call->path, bin, event->kind), event->comm,
                            total_envelope(event->peer, tag), since};
    struct preload_total *row = totals_find(&call->thread->totals, &call->thread->ring, key);
    if (row) {
        row->until = call->end;
        row->count++;
        row->event.bytes += event->bytes;
        row->event.other += event->other;
        return;
    }
    struct preload_total part = {.header = {.function = call->function, .path = call->path},
                                 .since = since,
                                 .until = call->end,
                                 .count = 1,
                                 .bin = bin,
                                 .event = *event};
    part.event.tag = tag;
    totals_add(&call->thread->totals, &call->thread->ring, part);
}

void call_add_event(struct traced_call *call, const struct mpi_event *event, uint64_t since)
{
    if (since && !call->comm.size)
        call->comm = *event;
    if (since && mpi_event_is_counted(event->kind))
        count_event(call, event, since);
    if (since)
        return;
    if (!call->is_kept)
        keep(call);
    struct preload_event *record =
        ring_reserve(&call->thread->ring,
                     (struct preload_header){begins_call(event) ? call->begin : call->end, PRELOAD_EVENT,
                                             sizeof *record, call->function, call->path});
    if (record) {
        record->begin = call->begin;
        record->event = *event;
    }
    call->thread->allowance.records--;
}

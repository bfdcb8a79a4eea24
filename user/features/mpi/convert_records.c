#include "features/mpi/convert_records.h"

#include "convert/timeline_states.h"
#include "features/mpi/convert_totals.h"
#include "mpi_records.h"

enum {
    /* Further ones get no record of their completion. */
    OPEN_ACCESSES_MAX = 65536
};

struct open_access {
    uint32_t comm;
    uint32_t target;
    uint64_t number;
};

struct mpi_caller {
    struct timeline *timeline;
    struct timeline_thread *thread;
    uint64_t begin;
    GArray *records;
    bool is_entered;
    uint64_t entered_at;
    bool is_collecting;
    struct held_record collective; /* how that ends, if no end is reported */
    uint32_t given_comm;
    uint32_t given_peer;
    uint32_t given_tag;
    GArray *accesses;
    uint64_t access_count;
};

struct mpi_caller *mpi_caller_new(struct timeline *timeline, struct timeline_thread *thread)
{
    struct mpi_caller caller = {
        timeline, thread, .records = g_array_new(FALSE, FALSE, sizeof(struct held_record)),
        .given_comm = NO_REFERENCE, .accesses = g_array_new(FALSE, FALSE, sizeof(struct open_access))};
    return g_memdup2(&caller, sizeof caller);
}

void mpi_caller_free(void *caller)
{
    g_array_unref(((struct mpi_caller *)caller)->records);
    g_array_unref(((struct mpi_caller *)caller)->accesses);
    g_free(caller);
}

/* Records that are left from an earlier call lost it to a full ring, and that is counted already. */
static void turn_to(struct mpi_caller *caller, uint64_t begin)
{
    if (caller->begin == begin)
        return;
    caller->records->len = 0;
    caller->begin = begin;
    caller->is_entered = false;
    caller->given_comm = NO_REFERENCE;
}

static void write_record(struct mpi_caller *caller, struct held_record record, uint64_t time)
{
    for (unsigned i = 0; i < record.operand_count; i++)
        states_add_past_event(caller->timeline, caller->thread,
                              (struct track_event){time, TRACK_OPERAND, 0, record.operands[i]});
    record.event.time = time;
    states_add_past_event(caller->timeline, caller->thread, record.event);
}

static bool is_fence(const struct mpi_caller *caller, const struct held_record *record)
{
    return record->event.subject != NO_REFERENCE && record->operands[1] == OTF2_COLLECTIVE_OP_BARRIER &&
           mpi_comm_at(&caller->timeline->ranks, record->event.subject)->maker == MAKER_WINDOW;
}

static void write_collective(struct mpi_caller *caller, struct held_record record, bool ends, uint64_t time)
{
    record.operand_count = ends ? 4 : 0;
    record.event.kind = ends ? TRACK_MPI_COLLECTED : TRACK_MPI_COLLECTING;
    if (is_fence(caller, &record)) {
        record.event.kind = TRACK_RMA;
        record.event.detail = ends ? RMA_FENCE_END : RMA_FENCE_BEGIN;
    }
    write_record(caller, record, time);
    caller->is_collecting = !ends;
}

/* A blocking collective gets both of its records, whichever of them was seen. */
static void write_held(struct mpi_caller *caller, uint64_t until, uint64_t time)
{
    guint count = 0;
    for (; count < caller->records->len; count++) {
        const struct held_record *record = &g_array_index(caller->records, struct held_record, count);
        bool begins = record->event.kind == TRACK_MPI_COLLECTING && !record->event.detail;
        bool ends = record->event.kind == TRACK_MPI_COLLECTED && !record->event.detail;
        if (record->time > until)
            break;
        if ((begins || ends) && !caller->is_collecting)
            write_collective(caller, *record, false, time);
        if (begins)
            caller->collective = *record;
        else if (ends)
            write_collective(caller, *record, true, time);
        else
            write_record(caller, *record, time);
    }
    if (count)
        g_array_remove_range(caller->records, 0, count);
}

void mpi_caller_add(struct mpi_caller *caller, uint64_t begin, const struct held_record *record)
{
    turn_to(caller, begin);
    g_array_append_val(caller->records, *record);
    if (caller->is_entered)
        write_held(caller, begin, caller->entered_at);
}

void mpi_caller_set_given(struct mpi_caller *caller, uint64_t begin, uint32_t comm, uint32_t peer,
                          uint32_t tag)
{
    turn_to(caller, begin);
    caller->given_comm = comm;
    caller->given_peer = peer;
    caller->given_tag = tag;
}

void mpi_caller_enter(struct mpi_caller *caller, uint64_t begin, uint64_t time)
{
    turn_to(caller, begin);
    caller->is_entered = true;
    caller->entered_at = time;
    write_held(caller, begin, time);
}

static void write_attribute(struct mpi_caller *caller, uint32_t attribute, uint32_t value)
{
    if (value != OTF2_UNDEFINED_UINT32)
        states_add_past_event(caller->timeline, caller->thread,
                              (struct track_event){caller->timeline->now, TRACK_ATTRIBUTE, attribute, value});
}

void mpi_caller_leave(struct mpi_caller *caller, uint64_t begin, bool has_returned)
{
    struct catalog *catalog = caller->timeline->catalog;
    if (caller->begin == begin)
        write_held(caller, UINT64_MAX, caller->timeline->now);
    if (caller->is_collecting)
        write_collective(caller, caller->collective, true, caller->timeline->now);
    caller->is_entered = false;
    if (has_returned || caller->begin != begin || caller->given_comm == NO_REFERENCE)
        return;
    write_attribute(caller, mpi_comm_attribute(catalog), comm_reference(caller->given_comm));
    write_attribute(caller, catalog_attribute(catalog, PEER_ATTRIBUTE, OTF2_TYPE_UINT32), caller->given_peer);
    write_attribute(caller, catalog_attribute(catalog, TAG_ATTRIBUTE, OTF2_TYPE_UINT32), caller->given_tag);
}

void mpi_caller_access(struct mpi_caller *caller, uint64_t begin, struct held_record record)
{
    /* Unique in the process. */
    record.operands[3] = (uint64_t)caller->thread->sequence << 40 | ++caller->access_count;
    record.operand_count = 4;
    struct open_access access = {record.event.subject, (uint32_t)record.operands[0], record.operands[3]};
    if (caller->accesses->len < OPEN_ACCESSES_MAX)
        g_array_append_val(caller->accesses, access);
    mpi_caller_add(caller, begin, &record);
}

void mpi_caller_complete(struct mpi_caller *caller, uint64_t begin, uint32_t comm, uint32_t target)
{
    struct open_access *accesses = (void *)caller->accesses->data;
    guint left = 0;
    for (guint i = 0; i < caller->accesses->len; i++) {
        if (accesses[i].comm != comm || (target != OTF2_UNDEFINED_UINT32 && accesses[i].target != target))
            accesses[left++] = accesses[i];
        else
            mpi_caller_add(
                caller, begin,
                &(struct held_record){
                    caller->timeline->now, {0, TRACK_RMA, comm, RMA_COMPLETE}, {accesses[i].number}, 1});
    }
    g_array_set_size(caller->accesses, left);
}

/* Hard and soft interrupts. */
#include "features/cpu_activity/record_irq.h"

#include "features/cpu_activity/config.h"
#include "format/cpu_activity.h"
#include "record/bpf_features.h"
#include "record/skeleton.h"

#define VECTOR_NAME(number, name) [number] = #name,
#define VECTOR_ENTRY(number, name) [number] = #name "_entry",
#define VECTOR_PROGRAMS(number, name) [number] = {bpf->progs.name##_entered, bpf->progs.name##_left},

static const char *const vector_names[] = {FOR_IRQ_VECTORS(VECTOR_NAME)};
/* The kernel keeps these numbers, because tools count on them. */
static const char *const soft_names[] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                         "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};

void irq_choose_programs(struct tracer_bpf *bpf, bool all)
{
    bpf_program__set_autoload(bpf->progs.hardirq_entered, true);
    bpf_program__set_autoload(bpf->progs.hardirq_left, all);
    bpf_program__set_autoload(bpf->progs.softirq_entered, all);
    bpf_program__set_autoload(bpf->progs.softirq_left, all);
    /* Which vectors a kernel has depends on its configuration. */
    static const char *const entries[] = {FOR_IRQ_VECTORS(VECTOR_ENTRY)};
    bool exists[G_N_ELEMENTS(entries)];
    bpf_find_tracepoints(entries, G_N_ELEMENTS(entries), exists);
    struct bpf_program *vectors[][2] = {FOR_IRQ_VECTORS(VECTOR_PROGRAMS)};
    for (size_t i = 0; i < G_N_ELEMENTS(vectors); i++) {
        bpf_program__set_autoload(vectors[i][0], exists[i]);
        bpf_program__set_autoload(vectors[i][1], exists[i] && all);
    }
}

static void append_names(struct journal_stream *session, enum irq_class class, const char *const *names,
                         size_t count)
{
    for (size_t i = 0; i < count; i++)
        journal_append(session, &(struct journal_entry){.kind = ENTRY_IRQ_NAME,
                                                        ENTRY_FIELDS([IRQ_CLASS] = class, [IRQ_NUMBER] = i),
                                                        .texts = {names[i]}});
}

void irq_append_names(struct journal_stream *session)
{
    append_names(session, IRQ_VECTOR, vector_names, G_N_ELEMENTS(vector_names));
    append_names(session, IRQ_SOFT, soft_names, G_N_ELEMENTS(soft_names));
}

void irq_append(struct journal_stream *stream, const struct record_header *header)
{
    const struct irq_record *record = (const void *)header;
    bool enters = header->kind != IRQ_LEFT;
    journal_append(stream, &(struct journal_entry){
                               .kind = ENTRY_IRQ,
                               .time = header->time,
                               ENTRY_FIELDS([IRQ_CLASS] = header->detail, [IRQ_NUMBER] = record->number,
                                            [IRQ_STEP] = header->kind, [IRQ_TID] = enters ? record->tid : 0,
                                            [IRQ_IDLE_STATE] = enters ? record->state : 0),
                               .texts = {enters && header->detail == IRQ_OF_DEVICE ? record->name : NULL},
                           });
}

static bool is_wanted(const struct record_config *config)
{
    return cpu_activity_config(config)->interrupts;
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    setup->bpf->rodata->records_interrupts = true;
    irq_choose_programs(setup->bpf, true);
    return NULL;
}

static void describe(G_GNUC_UNUSED void *state, struct journal_stream *session)
{
    irq_append_names(session);
}

static void consume(G_GNUC_UNUSED void *state, const struct record_header *header,
                    const struct delivery *delivery)
{
    irq_append(delivery->stream, header);
}

const struct source irq_source = {
    .traits = SOURCE_CAN_WAIT,
    .ring = RING_IRQ,
    .stream = STREAM_IRQ,
    .overflow = GAP_IRQ_RING,
    .is_wanted = is_wanted,
    .create = create,
    .describe = describe,
    .consume = consume,
};

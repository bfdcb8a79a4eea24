#include "tools/html/labels.h"

#include "base/units.h"
#include "format/kernel_names.h"
#include "report/cpu_regions.h"

G_STATIC_ASSERT((int)CATEGORY_BLOCKED == (int)THREAD_BLOCKED &&
                (int)CATEGORY_ALIVE == (int)THREAD_STATE_COUNT);

struct labels {
    GPtrArray *all;
    GHashTable *set;
    GStringChunk *texts;
    uint32_t *region_keys; /* plus one */
    uint8_t *cpu_kinds;
};

static guint hash_label(const void *key)
{
    const struct label *label = key;
    return g_str_hash(label->name) ^ g_str_hash(label->binary);
}

static gboolean labels_look_alike(const void *one, const void *other)
{
    const struct label *first = one, *second = other;
    return first->category == second->category && first->kind == second->kind &&
           g_str_equal(first->name, second->name) && g_str_equal(first->binary, second->binary);
}

struct labels *labels_new(const struct trace *trace)
{
    static const char *const states[] = {"[running]", "[runnable]", "[sleeping]", "[blocked]", "[alive]"};
    struct labels *labels = g_new(struct labels, 1);
    *labels = (struct labels){
        .all = g_ptr_array_new_with_free_func(g_free),
        .set = g_hash_table_new(hash_label, labels_look_alike),
        .texts = g_string_chunk_new(64 * KIB),
        .region_keys = g_new0(uint32_t, trace->regions->len + 1),
        .cpu_kinds = cpu_regions_classify(trace),
    };
    for (enum category state = CATEGORY_RUNNING; state <= CATEGORY_ALIVE; state++)
        labels_key(labels, states[state], "", state);
    labels_key(labels, "[other threads]", TASKS_GROUP, CATEGORY_TASK);
    labels_key(labels, "[rare stacks]", "", CATEGORY_FUNCTION);
    return labels;
}

void labels_free(struct labels *labels)
{
    g_hash_table_unref(labels->set);
    g_ptr_array_unref(labels->all);
    g_string_chunk_free(labels->texts);
    g_free(labels->region_keys);
    g_free(labels->cpu_kinds);
    g_free(labels);
}

static uint32_t key_of(struct labels *labels, struct label wanted)
{
    struct label *label = g_hash_table_lookup(labels->set, &wanted);
    if (label)
        return label->key;
    wanted.name = g_string_chunk_insert(labels->texts, wanted.name);
    wanted.binary = g_string_chunk_insert_const(labels->texts, wanted.binary);
    wanted.key = labels->all->len;
    label = g_memdup2(&wanted, sizeof wanted);
    g_ptr_array_add(labels->all, label);
    g_hash_table_add(labels->set, label);
    return label->key;
}

uint32_t labels_key(struct labels *labels, const char *name, const char *binary, enum category category)
{
    return key_of(labels, (struct label){.name = name, .binary = binary, .category = category});
}

static enum category categorize(const struct labels *labels, const struct trace_region *region)
{
    switch (labels->cpu_kinds[region->index]) {
    case CPU_REGION_NONE:
        break;
    case CPU_REGION_TASK:
        return CATEGORY_TASK;
    case CPU_REGION_IDLE:
        return CATEGORY_IDLE;
    default:
        return CATEGORY_INTERRUPT;
    }
    if (region->paradigm == TRACE_PARADIGM_MPI)
        return CATEGORY_MPI;
    if (region->paradigm == TRACE_PARADIGM_OPENMP)
        return CATEGORY_OPENMP;
    return g_str_equal(region->binary, "[syscalls]") ? CATEGORY_SYSCALL : CATEGORY_FUNCTION;
}

uint32_t labels_region_key(struct labels *labels, const struct trace_region *region)
{
    if (region->state != THREAD_RUNNING)
        return region->state;
    uint32_t *key = &labels->region_keys[region->index];
    if (!*key)
        *key = 1 + labels_key(labels, region->name, region->binary, categorize(labels, region));
    return *key - 1;
}

uint32_t labels_asleep_key(struct labels *labels, uint32_t call_key)
{
    struct label *call = labels->all->pdata[call_key];
    if (call->category != CATEGORY_SYSCALL && call->category != CATEGORY_FUNCTION)
        return call_key;
    if (!call->asleep_key) {
        g_autofree char *name = g_strconcat(call->name, " (asleep)", NULL);
        call->asleep_key = labels_key(labels, name, call->binary, CATEGORY_SLEEPING);
    }
    return call->asleep_key;
}

uint32_t labels_call_key(struct labels *labels, uint32_t plain_key, unsigned kind)
{
    const struct label *plain = labels->all->pdata[plain_key];
    return kind == CALL_PLAIN
               ? plain_key
               : key_of(labels, (struct label){plain->name, plain->binary, plain->category, .kind = kind});
}

void labels_set_process(struct labels *labels, uint32_t thread_key, const char *process)
{
    ((struct label *)labels->all->pdata[thread_key])->process =
        g_string_chunk_insert_const(labels->texts, process);
}

uint32_t labels_count(const struct labels *labels)
{
    return labels->all->len;
}

const struct label *labels_at(const struct labels *labels, uint32_t key)
{
    return labels->all->pdata[key];
}

#include "journal/thread_table.h"

void thread_table_init(struct thread_table *table, const struct thread_visitor *visitor, void *self)
{
    *table = (struct thread_table){.visitor = visitor, .self = self, .by_tid = g_hash_table_new(NULL, NULL)};
}

void thread_table_clear(struct thread_table *table)
{
    g_hash_table_unref(table->by_tid);
}

void thread_table_end(struct thread_table *table, uint32_t tid, const struct thread_end *end)
{
    void *thread = thread_table_find(table, tid);
    if (!thread)
        return;
    table->visitor->end(table->self, thread, end);
    if (table->recent[tid % RECENT_THREADS].tid == tid)
        table->recent[tid % RECENT_THREADS].thread = NULL;
    g_hash_table_remove(table->by_tid, GUINT_TO_POINTER(tid));
}

static void begin(struct thread_table *table, const struct journal_entry *entry)
{
    struct thread_start start = {
        .entry = entry,
        .tid = (uint32_t)entry_field(entry, THREAD_TID),
        .pid = (uint32_t)entry_field(entry, THREAD_PID),
        .visible_tid = (uint32_t)entry_field(entry, THREAD_VISIBLE_TID),
        .visible_pid = (uint32_t)entry_field(entry, THREAD_VISIBLE_PID),
        .comm = entry->texts[0],
        .is_new = entry_field(entry, THREAD_IS_NEW),
        .is_bystander = entry_field(entry, THREAD_FLAGS) & TASK_IS_BYSTANDER,
    };
    start.starts_process = start.is_new && start.tid == start.pid;
    thread_table_end(table, start.tid, &(struct thread_end){.time = entry->time});
    void *thread = table->visitor->begin(table->self, &start);
    if (!thread)
        return;
    table->recent[start.tid % RECENT_THREADS] = (struct recent_thread){start.tid, thread};
    g_hash_table_insert(table->by_tid, GUINT_TO_POINTER(start.tid), thread);
}

static void pass_on(const struct thread_table *table, const struct journal_entry *entry, size_t tid_field,
                    void (*callback)(void *self, void *thread, const struct journal_entry *entry))
{
    void *thread = thread_table_find(table, (uint32_t)entry_field(entry, tid_field));
    if (thread && callback)
        callback(table->self, thread, entry);
}

bool thread_table_read(struct thread_table *table, const struct journal_entry *entry)
{
    switch (entry->kind) {
    case ENTRY_THREAD:
        begin(table, entry);
        return true;
    case ENTRY_THREAD_END:
        thread_table_end(table, (uint32_t)entry_field(entry, END_TID),
                         &(struct thread_end){.time = entry->time,
                                              .exited = entry_field(entry, END_EXITED),
                                              .wait_status = entry_field(entry, END_WAIT_STATUS),
                                              .cpu_ns = entry_field(entry, END_CPU_TIME)});
        return true;
    case ENTRY_RENAME:
    case ENTRY_EXEC:
        pass_on(table, entry, RENAME_TID, table->visitor->rename);
        return true;
    case ENTRY_CONTAINER:
        pass_on(table, entry, CONTAINER_TID, table->visitor->container);
        return true;
    case ENTRY_CPU_TIME:
        pass_on(table, entry, CPU_TIME_TID, table->visitor->cpu_time);
        return true;
    default:
        return false;
    }
}

#include "record/windows.h"

#include <bpf/libbpf.h>
#include <glib.h>

#include "base/units.h"

#define UNUSED_LIFETIME (5 * NS_PER_S)

enum {
    THREADS_MAX = 4096,
    PAGES_PAST_LARGE_FRAME = 2,
    PAGES_OF_DEEP_STACK = 8
};

struct thread_windows {
    uint32_t tid;
    struct window_list list;
    uint64_t used_at[WINDOWS_MAX];
    uint64_t gave_up_at; /* all the windows were not enough, so copying them is a waste */
};

struct windows {
    struct bpf_map *map;
    GMutex lock;
    GHashTable *threads;
    uint64_t expired_at;
};

struct windows *windows_new(struct bpf_map *map)
{
    struct windows *windows = g_new0(struct windows, 1);
    windows->map = map;
    windows->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_mutex_init(&windows->lock);
    bpf_map__set_max_entries(map, THREADS_MAX);
    return windows;
}

void windows_free(struct windows *windows)
{
    g_hash_table_unref(windows->threads);
    g_mutex_clear(&windows->lock);
    g_free(windows);
}

static void publish(const struct windows *windows, const struct thread_windows *thread)
{
    if (thread->list.count)
        bpf_map__update_elem(windows->map, &thread->tid, sizeof thread->tid, &thread->list,
                             sizeof thread->list, 0);
    else
        bpf_map__delete_elem(windows->map, &thread->tid, sizeof thread->tid, 0);
}

static int find_page(const struct thread_windows *thread, uint64_t page)
{
    for (unsigned i = 0; i < thread->list.count; i++)
        if (thread->list.pages[i] == page)
            return (int)i;
    return -1;
}

/* False when this very sample needs every page that is there. */
static bool add_page(struct thread_windows *thread, uint64_t page, uint64_t time)
{
    if (find_page(thread, page) >= 0)
        return true;
    size_t slot = thread->list.count;
    if (slot == WINDOWS_MAX) {
        slot = 0;
        for (size_t i = 1; i < WINDOWS_MAX; i++)
            if (thread->used_at[i] < thread->used_at[slot])
                slot = i;
        if (thread->used_at[slot] == time)
            return false;
    } else {
        thread->list.count++;
    }
    thread->list.pages[slot] = page;
    thread->used_at[slot] = time;
    return true;
}

static void extend(const struct windows *windows, struct thread_windows *thread,
                   const struct snapshot *snapshot, uint64_t time)
{
    uint64_t page = snapshot->lacked / PAGE_BYTES * PAGE_BYTES;
    /* Samples that were already in the ring lack what has been asked for since. */
    if (find_page(thread, page) >= 0)
        return;
    bool continues = snapshot->lacked - (snapshot->start + snapshot->size) < PAGE_BYTES ||
                     find_page(thread, page - PAGE_BYTES) >= 0;
    if (add_page(thread, page, time)) {
        for (uint64_t i = 1; i < (continues ? PAGES_OF_DEEP_STACK : PAGES_PAST_LARGE_FRAME); i++)
            add_page(thread, page + i * PAGE_BYTES, time);
    } else {
        thread->list.count = 0;
        thread->gave_up_at = time;
    }
    publish(windows, thread);
}

void windows_learn(struct windows *windows, uint32_t tid, const struct snapshot *snapshot, bool lacking,
                   uint64_t time)
{
    if (!lacking && !snapshot->windows_used)
        return;
    g_mutex_lock(&windows->lock);
    struct thread_windows *thread = g_hash_table_lookup(windows->threads, GUINT_TO_POINTER(tid));
    if (!thread && g_hash_table_size(windows->threads) < THREADS_MAX) {
        thread = g_new0(struct thread_windows, 1);
        thread->tid = tid;
        g_hash_table_insert(windows->threads, GUINT_TO_POINTER(tid), thread);
    }
    if (thread && !thread->gave_up_at) {
        for (uint32_t i = 0; i < snapshot->window_count; i++) {
            int slot =
                snapshot->windows_used & (1U << i) ? find_page(thread, snapshot->windows[i].address) : -1;
            if (slot >= 0)
                thread->used_at[slot] = time;
        }
        if (lacking)
            extend(windows, thread, snapshot, time);
    }
    g_mutex_unlock(&windows->lock);
}

static gboolean expire_thread(G_GNUC_UNUSED void *key, void *value, void *context)
{
    const struct windows *windows = context;
    struct thread_windows *thread = value;
    size_t kept = 0;
    for (size_t i = 0; i < thread->list.count; i++) {
        if (thread->used_at[i] + UNUSED_LIFETIME > windows->expired_at) {
            thread->used_at[kept] = thread->used_at[i];
            thread->list.pages[kept++] = thread->list.pages[i];
        }
    }
    if (kept != thread->list.count) {
        thread->list.count = kept;
        publish(windows, thread);
    }
    return kept == 0 && thread->gave_up_at + NS_PER_S < windows->expired_at;
}

void windows_expire(struct windows *windows, uint64_t now)
{
    if (now < windows->expired_at + NS_PER_S / 2)
        return;
    windows->expired_at = now;
    g_hash_table_foreach_remove(windows->threads, expire_thread, windows);
}

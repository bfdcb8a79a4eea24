#include "tools/export/chrome_tracks.h"

#include <inttypes.h>

#include "report/output/formats.h"

enum {
    FIRST_SPARE_ID = 10000000 /* past any of the kernel's */
};

enum key_kind {
    KEY_PROCESS,
    KEY_GROUP,
    KEY_CPUS,
    KEY_THREAD,
    KEY_LOCATION,
    KEY_TAKEN_PID,
    KEY_TAKEN_TID,
    KEY_THREAD_ASIDE, /* plus its location */
};

static uint32_t new_id(struct chrome_tracks *tracks, enum key_kind taken, int64_t wanted)
{
    uint32_t *slot =
        wanted > 0 && wanted < FIRST_SPARE_ID ? pair_map_claim(&tracks->known, wanted, taken) : NULL;
    if (!slot || *slot)
        return FIRST_SPARE_ID + tracks->spare_ids++;
    *slot = 1;
    return (uint32_t)wanted;
}

static void print_label(struct chrome_tracks *tracks, FILE *out, const char *level, struct chrome_track track,
                        const char *name, uint32_t order)
{
    g_autofree char *quoted = json_quote(name);
    g_autofree char *head =
        g_strdup_printf("\n{\"ph\":\"M\",\"pid\":%u,\"tid\":%u,\"name\":\"%s", track.pid, track.tid, level);
    fprintf(out, "%s%s_name\",\"args\":{\"name\":%s}}", tracks->has_printed ? "," : "", head, quoted);
    fprintf(out, ",%s_sort_index\",\"args\":{\"sort_index\":%u}}", head, order);
    tracks->has_printed = true;
}

static char *name_with_id(const char *name, int64_t id, uint32_t shown_id)
{
    return id == TRACE_ABSENT || id == shown_id ? g_strdup(name)
                                                : g_strdup_printf("%s (%" PRId64 ")", name, id);
}

/* Sets `*id`. False if the key is new. */
static bool recall(struct chrome_tracks *tracks, uint64_t key, uint32_t kind, enum key_kind taken,
                   int64_t wanted, uint32_t *id)
{
    uint32_t *slot = pair_map_claim(&tracks->known, key, kind);
    *id = *slot;
    if (*id)
        return true;
    *slot = 1;
    *id = new_id(tracks, taken, wanted);
    *pair_map_claim(&tracks->known, key, kind) = *id;
    return false;
}

struct chrome_track chrome_tracks_find(struct chrome_tracks *tracks, const struct trace_location *location,
                                       const struct trace_thread *thread, FILE *out)
{
    bool is_cpu = !thread && location->cpu != TRACE_ABSENT;
    int64_t pid = thread ? thread->pid : TRACE_ABSENT;
    int64_t tid = thread ? thread->tid : TRACE_ABSENT;
    uint64_t process = thread ? thread->process : is_cpu ? (uintptr_t)location->host : location->group_id;
    struct chrome_track track;
    bool knows_process = recall(tracks, process,
                                thread   ? KEY_PROCESS
                                : is_cpu ? KEY_CPUS
                                         : KEY_GROUP,
                                KEY_TAKEN_PID, pid, &track.pid);
    /* Threads that --max-size folded into one have the tid 0, and may overlap. */
    bool knows_thread = tid <= 0 ? recall(tracks, (uint64_t)track.pid << 32 | location->index, KEY_LOCATION,
                                          KEY_TAKEN_TID, tid, &track.tid)
                                 : recall(tracks, (uint64_t)track.pid << 32 | (uint32_t)tid,
                                          thread->is_aside ? KEY_THREAD_ASIDE + location->index : KEY_THREAD,
                                          KEY_TAKEN_TID, tid, &track.tid);
    uint32_t row = tracks->request->rows->row_of[location->index];
    if (!knows_process) {
        g_autofree char *name = name_with_id(thread   ? thread->process_comm
                                             : is_cpu ? "[CPUs]"
                                                      : location->group_name,
                                             pid, track.pid);
        g_autofree char *title = rows_title(reader_trace(tracks->request->reader), location, name);
        print_label(tracks, out, "process", track, title, row);
    }
    if (!knows_thread) {
        g_autofree char *name = name_with_id(thread ? thread->comm : location->name, tid, track.tid);
        print_label(tracks, out, "thread", track, name, row);
    }
    return track;
}

#include "symbols/binaries.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "format/stack.h"

/* Past this age a process is likely to be still there when its first sample is read. */
#define HOLD_TIME NS_PER_S
#define DELETED " (deleted)"

enum {
    IDLE_MAX = 128
};

struct binaries {
    struct binary_observer observer;
    GHashTable *by_key;
    GQueue idle; /* mapped by nobody, but kept for the next run of the same program */
    GQueue open;
    unsigned descriptor_budget;
    uint32_t next_id;
    uint32_t generation;
};

struct binaries *binaries_new(const struct binary_observer *observer, unsigned descriptor_budget)
{
    struct binaries *binaries = g_new0(struct binaries, 1);
    binaries->observer = *observer;
    binaries->by_key = g_hash_table_new(g_str_hash, g_str_equal);
    binaries->descriptor_budget = descriptor_budget;
    binaries->next_id = BINARY_ID_FIRST;
    binaries->generation = 1;
    return binaries;
}

static void close_file(struct binaries *binaries, struct binary *binary)
{
    io_close(&binary->file);
    if (binary->open_link.data)
        g_queue_unlink(&binaries->open, &binary->open_link);
    binary->open_link.data = NULL;
}

static void hold_file(struct binaries *binaries, struct binary *binary, int file)
{
    close_file(binaries, binary);
    if (file < 0)
        return;
    binary->file = file;
    binary->opened_at = clock_now();
    binary->open_link.data = binary;
    g_queue_push_tail_link(&binaries->open, &binary->open_link);
    if (binaries->open.length > binaries->descriptor_budget)
        close_file(binaries, g_queue_peek_head(&binaries->open));
}

static void destroy(struct binaries *binaries, struct binary *binary)
{
    if (binary->key && g_hash_table_lookup(binaries->by_key, binary->key) == binary)
        g_hash_table_remove(binaries->by_key, binary->key);
    if (binary->reported_in)
        binaries->observer.forgotten(binaries->observer.context, binary);
    close_file(binaries, binary);
    g_clear_pointer(&binary->rules, unwind_table_free);
    g_mutex_clear(&binary->lock);
    g_free(binary->key);
    g_free(binary->path);
    g_free(binary);
}

static void trim_idle(struct binaries *binaries, guint most)
{
    while (binaries->idle.length > most)
        destroy(binaries, g_queue_pop_head_link(&binaries->idle)->data);
}

void binaries_free(struct binaries *binaries)
{
    trim_idle(binaries, 0);
    g_hash_table_unref(binaries->by_key);
    g_free(binaries);
}

struct binary *binary_retain(struct binary *binary)
{
    binary->references++;
    return binary;
}

void binaries_release(struct binaries *binaries, struct binary *binary)
{
    if (--binary->references > 0)
        return;
    /* A key made of the inode alone holds only while a mapping pins that inode. */
    if (!binary->key || binary->key[0] == '#' || binary->lost) {
        destroy(binaries, binary);
        return;
    }
    close_file(binaries, binary);
    binary->idle_link.data = binary;
    g_queue_push_tail_link(&binaries->idle, &binary->idle_link);
    trim_idle(binaries, IDLE_MAX);
}

static struct binary *create(struct binaries *binaries, enum binary_kind kind, const char *path,
                             uint64_t wall_ns)
{
    struct binary *binary = g_new0(struct binary, 1);
    binary->id = binaries->next_id++;
    binary->kind = kind;
    binary->path = g_strndup(path, strlen(path) - (g_str_has_suffix(path, DELETED) ? strlen(DELETED) : 0));
    binary->wall_ns = wall_ns;
    binary->file = -1;
    binary->references = 1;
    g_mutex_init(&binary->lock);
    return binary;
}

/* The binary that already has the candidate's key, or else the candidate. */
static struct binary *intern(struct binaries *binaries, struct binary *candidate, char *key)
{
    struct binary *known = g_hash_table_lookup(binaries->by_key, key);
    candidate->key = key;
    if (!known || known->lost ||
        (candidate->identified && !file_identity_is_same(&known->identity, &candidate->identity))) {
        g_hash_table_replace(binaries->by_key, key, candidate);
        return candidate;
    }
    destroy(binaries, candidate);
    if (known->references == 0)
        g_queue_unlink(&binaries->idle, &known->idle_link);
    return binary_retain(known);
}

static char *identity_key(const struct binary *binary)
{
    const struct file_identity *identity = &binary->identity;
    if (!identity->build_id_size)
        return g_strdup_printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %s", identity->inode, identity->size,
                               identity->modified_ns, binary->path);
    g_autofree char *build_id = g_base64_encode(identity->build_id, identity->build_id_size);
    return g_strconcat(build_id, " ", binary->path, NULL);
}

/* Most mappings are of files that we know, and one look at the path is much cheaper than opening it. */
static bool is_known_unchanged(const struct binaries *binaries, const struct binary *candidate)
{
    g_autofree char *key = identity_key(candidate);
    const struct binary *known = g_hash_table_lookup(binaries->by_key, key);
    return known && !known->lost && file_identity_is_at(&known->identity, known->path);
}

struct binary *binaries_get_found(struct binaries *binaries, const struct mapping_report *report,
                                  const struct binary_origin *origin)
{
    struct binary *binary =
        create(binaries, BINARY_ELF, report->path, clock_now() + clock_offset(CLOCK_REALTIME));
    binary->identity.inode = report->inode;
    /* The address tells the 32-bit vDSO from the other. */
    binary = intern(binaries, binary,
                    g_strdup_printf("#%" PRIu64 " %" PRIu64 " %d %s", report->inode, report->device,
                                    report->inode == 0 && report->end > UINT32_MAX, binary->path));
    if (binary->references == 1 && binary->path[0] == '/')
        hold_file(binaries, binary, binary_open(binary, origin));
    return binary;
}

struct binary *binaries_get_mapped(struct binaries *binaries, const struct mapping_report *report,
                                   const struct binary_origin *origin, uint64_t time)
{
    if (report->path[0] != '/')
        return binaries_get_found(binaries, report, origin);
    struct binary *binary = create(binaries, BINARY_ELF, report->path, time + clock_offset(CLOCK_REALTIME));
    binary->identity.inode = report->inode;
    binary->identity.build_id_size = MIN(report->build_id_size, BUILD_ID_MAX);
    int file = -1;
    if (report->build_id_size)
        memcpy(binary->identity.build_id, report->build_id, binary->identity.build_id_size);
    if (!is_known_unchanged(binaries, binary) && (file = binary_open(binary, origin)) < 0)
        return binary;

    binary = intern(binaries, binary, identity_key(binary));
    if (binary->file < 0 && binary->reported_in != binaries->generation)
        hold_file(binaries, binary, file >= 0 ? file : binary_open(binary, origin));
    else
        io_close(&file);
    return binary;
}

struct binary *binaries_new_jit(struct binaries *binaries, const struct binary_origin *origin,
                                const struct jit_process *process, uint64_t since)
{
    struct binary *binary =
        create(binaries, BINARY_JIT, "[jit]", since ? since + clock_offset(CLOCK_REALTIME) : 0);
    binary->jit = *process;
    hold_file(binaries, binary, binary_open(binary, origin));
    return binary;
}

void binaries_tidy(struct binaries *binaries, uint64_t now)
{
    for (struct binary *oldest;
         (oldest = g_queue_peek_head(&binaries->open)) && oldest->opened_at + HOLD_TIME < now;)
        close_file(binaries, oldest);
}

void binaries_renew_holds(struct binaries *binaries)
{
    uint64_t now = clock_now();
    for (GList *link = binaries->open.head; link; link = link->next)
        ((struct binary *)link->data)->opened_at = now;
}

void binaries_next_generation(struct binaries *binaries)
{
    binaries->generation++;
}

uint32_t binaries_generation(const struct binaries *binaries)
{
    return binaries->generation;
}

/* The file may be rewritten in place at any moment. The table notices a change from its first look on. */
static void load_rules(struct binary *binary, int *file)
{
    binary->rules = unwind_table_new(*file, binary->path);
    if (binary->identified && !file_identity_holds(&binary->identity, *file)) {
        g_clear_pointer(&binary->rules, unwind_table_free);
        io_close(file);
    }
    if (binary->rules)
        unwind_table_request_rows(binary->rules, *file);
}

void binaries_prepare(struct binaries *binaries, struct binary *binary, const struct binary_origin *origin)
{
    g_mutex_lock(&binary->lock);
    if (binary->reported_in != binaries->generation) {
        int file = binary->file >= 0 ? binary->file : binary_open(binary, origin);
        binary->file = -1;
        if (file >= 0 && binary->kind == BINARY_ELF && !binary->rules)
            load_rules(binary, &file);
        binary->lost = file < 0;
        binaries->observer.sampled(binaries->observer.context, binary, file);
        binary->reported_in = binaries->generation;
    }
    g_mutex_unlock(&binary->lock);
}

#include "tools/merge/sync_points.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/pair_map.h"

#define RANKS_DISAGREE (ORDER_UNKNOWN - 1)

enum {
    FILE_BUFFER_BYTES = 1 << 20
};

struct header {
    uint32_t departure_count;
    uint32_t arrival_count;
};

struct sync_points {
    struct sorter *departures;
    struct sorter *arrivals;
    struct pair_map comm_numbers;
    GArray *collective_counts; /* by communicator: what each rank has counted, or 0 before the first */
    FILE *file;
    char *file_buffer;
    off_t size;
    int failure;
    GArray *moments;
    struct sync_point_counts counts;
};

struct sync_points *sync_points_new(const char *folder, size_t run_length, GError **error)
{
    struct sync_points *sync_points = g_new(struct sync_points, 1);
    int files[] = {io_open_scratch(folder), io_open_scratch(folder), io_open_scratch(folder)};
    int failure = files[0] < 0 || files[1] < 0 || files[2] < 0 ? errno : 0;
    *sync_points = (struct sync_points){
        .departures = sorter_new(files[0], sizeof(struct endpoint), run_length),
        .arrivals = sorter_new(files[1], sizeof(struct endpoint), run_length),
        .collective_counts = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
        .file = fdopen(files[2], "w+"),
        .file_buffer = g_malloc(FILE_BUFFER_BYTES),
        .failure = failure,
        .moments = g_array_new(FALSE, FALSE, sizeof(struct moment)),
    };
    if (sync_points_check(sync_points, error))
        setvbuf(sync_points->file, sync_points->file_buffer, _IOFBF, FILE_BUFFER_BYTES);
    else
        g_clear_pointer(&sync_points, sync_points_free);
    return sync_points;
}

void sync_points_free(struct sync_points *sync_points)
{
    g_clear_pointer(&sync_points->departures, sorter_free);
    g_clear_pointer(&sync_points->arrivals, sorter_free);
    pair_map_clear(&sync_points->comm_numbers);
    g_array_unref(sync_points->collective_counts);
    g_array_unref(sync_points->moments);
    if (sync_points->file)
        fclose(sync_points->file);
    g_free(sync_points->file_buffer);
    g_free(sync_points);
}

bool sync_points_check(const struct sync_points *sync_points, GError **error)
{
    return !sync_points->failure ||
           fail(error, "cannot use a scratch file in the output folder: %s.\nGive -o a place with more room.",
                g_strerror(sync_points->failure));
}

void sync_points_add_departure(struct sync_points *sync_points, const struct endpoint *endpoint)
{
    sorter_add(sync_points->departures, endpoint);
}

void sync_points_add_arrival(struct sync_points *sync_points, const struct endpoint *endpoint)
{
    sorter_add(sync_points->arrivals, endpoint);
}

uint32_t sync_points_comm_number(struct sync_points *sync_points, uint64_t identity)
{
    uint32_t *slot = pair_map_claim(&sync_points->comm_numbers, identity, 0);
    if (!*slot)
        *slot =
            g_array_set_size(sync_points->collective_counts, sync_points->collective_counts->len + 1)->len;
    return *slot - 1;
}

void sync_points_count_collectives(struct sync_points *sync_points, uint32_t comm, uint64_t count)
{
    uint64_t *agreed = &g_array_index(sync_points->collective_counts, uint64_t, comm);
    *agreed = *agreed == 0 || *agreed == count ? count : MAX(RANKS_DISAGREE, MAX(*agreed, count));
}

static void write_sync_point(struct sync_points *sync_points, struct header header,
                             const struct moment *moments)
{
    size_t count = (size_t)header.departure_count + header.arrival_count;
    if (fwrite_unlocked(&header, sizeof header, 1, sync_points->file) != 1 ||
        fwrite_unlocked(moments, sizeof *moments, count, sync_points->file) != count)
        sync_points->failure = errno;
    sync_points->size += (off_t)(sizeof header + count * sizeof *moments);
}

static const struct endpoint *next_on(struct sorter *sorter, uint64_t channel)
{
    const struct endpoint *endpoint = sorter_peek(sorter);
    return endpoint && endpoint->channel == channel ? endpoint : NULL;
}

static uint64_t skip_channel(struct sorter *sorter, uint64_t channel)
{
    uint64_t count = 0;
    for (; next_on(sorter, channel); count++)
        sorter_pop(sorter);
    return count;
}

/*
 * MPI matches the nth send of a channel with its nth receive. Where records may be missing before them, that
 * holds only if both ends have equally many. Lengths that differ show that it does not hold.
 */
static void match_messages(struct sync_points *sync_points, uint64_t channel)
{
    off_t certain_size = sync_points->size;
    uint64_t certain = 0;
    uint64_t matched = 0;
    bool lengths_agree = true;
    for (const struct endpoint *send, *receive; (send = next_on(sync_points->departures, channel)) &&
                                                (receive = next_on(sync_points->arrivals, channel));) {
        const struct moment ends[] = {{send->time, send->clock}, {receive->time, receive->clock}};
        if (send->clock == receive->clock)
            break;
        write_sync_point(sync_points, (struct header){1, 1}, ends);
        lengths_agree =
            lengths_agree && (send->detail == receive->detail || receive->detail == LENGTH_UNKNOWN);
        if (certain == matched++ && send->is_certain && receive->is_certain && lengths_agree) {
            certain = matched;
            certain_size = sync_points->size;
        }
        sorter_pop(sync_points->departures);
        sorter_pop(sync_points->arrivals);
    }
    uint64_t unmatched =
        skip_channel(sync_points->departures, channel) + skip_channel(sync_points->arrivals, channel);
    if (certain < matched && (unmatched || !lengths_agree)) {
        sync_points->counts.doubtful += matched - certain;
        matched = certain;
        sync_points->size = certain_size;
        if (fseeko(sync_points->file, certain_size, SEEK_SET) != 0)
            sync_points->failure = errno;
    }
    sync_points->counts.messages += matched;
}

/* Of each clock, the latest departure or the earliest arrival. A collective's endpoints are ordered by clock.
 */
static uint32_t gather_side(struct sync_points *sync_points, struct sorter *side, uint64_t channel)
{
    GArray *moments = sync_points->moments;
    guint first = moments->len;
    for (const struct endpoint *end; (end = next_on(side, channel)); sorter_pop(side)) {
        uint64_t agreed = end->is_collective
                              ? g_array_index(sync_points->collective_counts, uint64_t, end->detail)
                              : ORDER_UNKNOWN;
        if (agreed == ORDER_UNKNOWN || (agreed == RANKS_DISAGREE && !end->is_certain))
            continue;
        struct moment *last =
            moments->len > first ? &g_array_index(moments, struct moment, moments->len - 1) : NULL;
        if (!last || last->clock != end->clock)
            g_array_append_vals(moments, &(struct moment){end->time, end->clock}, 1);
        else
            last->time =
                side == sync_points->departures ? MAX(last->time, end->time) : MIN(last->time, end->time);
    }
    return moments->len - first;
}

static void match_collective(struct sync_points *sync_points, uint64_t channel)
{
    g_array_set_size(sync_points->moments, 0);
    struct header header;
    header.departure_count = gather_side(sync_points, sync_points->departures, channel);
    header.arrival_count = gather_side(sync_points, sync_points->arrivals, channel);
    const struct moment *moments = (const void *)sync_points->moments->data;
    if (!header.departure_count || !header.arrival_count ||
        (sync_points->moments->len == 2 && moments[0].clock == moments[1].clock))
        return;
    write_sync_point(sync_points, header, moments);
    sync_points->counts.collectives++;
}

bool sync_points_match(struct sync_points *sync_points, struct sync_point_counts *counts, GError **error)
{
    for (const struct endpoint *departure, *arrival; (departure = sorter_peek(sync_points->departures)) &&
                                                     (arrival = sorter_peek(sync_points->arrivals));) {
        const struct endpoint *first = departure->channel <= arrival->channel ? departure : arrival;
        (first->is_collective ? match_collective : match_messages)(sync_points, first->channel);
    }
    if (fflush(sync_points->file) != 0)
        sync_points->failure = errno;
    sync_points->failure = MAX(sync_points->failure, MAX(sorter_failure(sync_points->departures),
                                                         sorter_failure(sync_points->arrivals)));
    g_clear_pointer(&sync_points->departures, sorter_free);
    g_clear_pointer(&sync_points->arrivals, sorter_free);
    *counts = sync_points->counts;
    return sync_points_check(sync_points, error);
}

static bool read_items(struct sync_points *sync_points, void *items, size_t size, size_t count)
{
    if (fread_unlocked(items, size, count, sync_points->file) != count)
        sync_points->failure = EIO;
    return !sync_points->failure;
}

void sync_points_visit(struct sync_points *sync_points,
                       void (*visit)(void *self, const struct sync_point *sync_point), void *self)
{
    if (fseeko(sync_points->file, 0, SEEK_SET) != 0)
        sync_points->failure = errno;
    struct header header;
    for (off_t at = 0; at < sync_points->size && read_items(sync_points, &header, sizeof header, 1);) {
        guint count = header.departure_count + header.arrival_count;
        if (count > sync_points->moments->len)
            g_array_set_size(sync_points->moments, count);
        struct moment *moments = (void *)sync_points->moments->data;
        if (!read_items(sync_points, moments, sizeof *moments, count))
            return;
        visit(self, &(struct sync_point){moments, moments + header.departure_count, header.departure_count,
                                         header.arrival_count});
        at += (off_t)(sizeof header + count * sizeof *moments);
    }
}

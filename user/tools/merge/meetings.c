#include "tools/merge/meetings.h"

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

struct meetings {
    struct sorter *departures;
    struct sorter *arrivals;
    struct pair_map comm_numbers;
    GArray *collective_counts; /* by communicator: what each rank has counted, or 0 before the first */
    FILE *file;
    char *file_buffer;
    off_t size;
    int failure;
    GArray *moments;
    struct meeting_counts counts;
};

struct meetings *meetings_new(const char *folder, size_t run_length, GError **error)
{
    struct meetings *meetings = g_new(struct meetings, 1);
    int files[] = {io_open_scratch(folder), io_open_scratch(folder), io_open_scratch(folder)};
    int failure = files[0] < 0 || files[1] < 0 || files[2] < 0 ? errno : 0;
    *meetings = (struct meetings){
        .departures = sorter_new(files[0], sizeof(struct endpoint), run_length),
        .arrivals = sorter_new(files[1], sizeof(struct endpoint), run_length),
        .collective_counts = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
        .file = fdopen(files[2], "w+"),
        .file_buffer = g_malloc(FILE_BUFFER_BYTES),
        .failure = failure,
        .moments = g_array_new(FALSE, FALSE, sizeof(struct moment)),
    };
    if (meetings_check(meetings, error))
        setvbuf(meetings->file, meetings->file_buffer, _IOFBF, FILE_BUFFER_BYTES);
    else
        g_clear_pointer(&meetings, meetings_free);
    return meetings;
}

void meetings_free(struct meetings *meetings)
{
    g_clear_pointer(&meetings->departures, sorter_free);
    g_clear_pointer(&meetings->arrivals, sorter_free);
    pair_map_clear(&meetings->comm_numbers);
    g_array_unref(meetings->collective_counts);
    g_array_unref(meetings->moments);
    if (meetings->file)
        fclose(meetings->file);
    g_free(meetings->file_buffer);
    g_free(meetings);
}

bool meetings_check(const struct meetings *meetings, GError **error)
{
    return !meetings->failure ||
           fail(error, "cannot use a scratch file in the output folder: %s.\nGive -o a place with more room.",
                g_strerror(meetings->failure));
}

void meetings_add_departure(struct meetings *meetings, const struct endpoint *endpoint)
{
    sorter_add(meetings->departures, endpoint);
}

void meetings_add_arrival(struct meetings *meetings, const struct endpoint *endpoint)
{
    sorter_add(meetings->arrivals, endpoint);
}

uint32_t meetings_comm_number(struct meetings *meetings, uint64_t identity)
{
    uint32_t *slot = pair_map_claim(&meetings->comm_numbers, identity, 0);
    if (!*slot)
        *slot = g_array_set_size(meetings->collective_counts, meetings->collective_counts->len + 1)->len;
    return *slot - 1;
}

void meetings_count_collectives(struct meetings *meetings, uint32_t comm, uint64_t count)
{
    uint64_t *agreed = &g_array_index(meetings->collective_counts, uint64_t, comm);
    *agreed = *agreed == 0 || *agreed == count ? count : MAX(RANKS_DISAGREE, MAX(*agreed, count));
}

static void write_meeting(struct meetings *meetings, struct header header, const struct moment *moments)
{
    size_t count = (size_t)header.departure_count + header.arrival_count;
    if (fwrite_unlocked(&header, sizeof header, 1, meetings->file) != 1 ||
        fwrite_unlocked(moments, sizeof *moments, count, meetings->file) != count)
        meetings->failure = errno;
    meetings->size += (off_t)(sizeof header + count * sizeof *moments);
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
static void match_messages(struct meetings *meetings, uint64_t channel)
{
    off_t certain_size = meetings->size;
    uint64_t certain = 0;
    uint64_t matched = 0;
    bool lengths_agree = true;
    for (const struct endpoint *send, *receive; (send = next_on(meetings->departures, channel)) &&
                                                (receive = next_on(meetings->arrivals, channel));) {
        const struct moment ends[] = {{send->time, send->clock}, {receive->time, receive->clock}};
        if (send->clock == receive->clock)
            break;
        write_meeting(meetings, (struct header){1, 1}, ends);
        lengths_agree =
            lengths_agree && (send->detail == receive->detail || receive->detail == LENGTH_UNKNOWN);
        if (certain == matched++ && send->is_certain && receive->is_certain && lengths_agree) {
            certain = matched;
            certain_size = meetings->size;
        }
        sorter_pop(meetings->departures);
        sorter_pop(meetings->arrivals);
    }
    uint64_t unmatched =
        skip_channel(meetings->departures, channel) + skip_channel(meetings->arrivals, channel);
    if (certain < matched && (unmatched || !lengths_agree)) {
        meetings->counts.doubtful += matched - certain;
        matched = certain;
        meetings->size = certain_size;
        if (fseeko(meetings->file, certain_size, SEEK_SET) != 0)
            meetings->failure = errno;
    }
    meetings->counts.messages += matched;
}

/* Of each clock, the latest departure or the earliest arrival. A collective's endpoints are ordered by clock.
 */
static uint32_t gather_side(struct meetings *meetings, struct sorter *side, uint64_t channel)
{
    GArray *moments = meetings->moments;
    guint first = moments->len;
    for (const struct endpoint *end; (end = next_on(side, channel)); sorter_pop(side)) {
        uint64_t agreed = end->is_collective
                              ? g_array_index(meetings->collective_counts, uint64_t, end->detail)
                              : ORDER_UNKNOWN;
        if (agreed == ORDER_UNKNOWN || (agreed == RANKS_DISAGREE && !end->is_certain))
            continue;
        struct moment *last =
            moments->len > first ? &g_array_index(moments, struct moment, moments->len - 1) : NULL;
        if (!last || last->clock != end->clock)
            g_array_append_vals(moments, &(struct moment){end->time, end->clock}, 1);
        else
            last->time =
                side == meetings->departures ? MAX(last->time, end->time) : MIN(last->time, end->time);
    }
    return moments->len - first;
}

static void match_collective(struct meetings *meetings, uint64_t channel)
{
    g_array_set_size(meetings->moments, 0);
    struct header header;
    header.departure_count = gather_side(meetings, meetings->departures, channel);
    header.arrival_count = gather_side(meetings, meetings->arrivals, channel);
    const struct moment *moments = (const void *)meetings->moments->data;
    if (!header.departure_count || !header.arrival_count ||
        (meetings->moments->len == 2 && moments[0].clock == moments[1].clock))
        return;
    write_meeting(meetings, header, moments);
    meetings->counts.collectives++;
}

bool meetings_match(struct meetings *meetings, struct meeting_counts *counts, GError **error)
{
    for (const struct endpoint *departure, *arrival;
         (departure = sorter_peek(meetings->departures)) && (arrival = sorter_peek(meetings->arrivals));) {
        const struct endpoint *first = departure->channel <= arrival->channel ? departure : arrival;
        (first->is_collective ? match_collective : match_messages)(meetings, first->channel);
    }
    if (fflush(meetings->file) != 0)
        meetings->failure = errno;
    meetings->failure =
        MAX(meetings->failure, MAX(sorter_failure(meetings->departures), sorter_failure(meetings->arrivals)));
    g_clear_pointer(&meetings->departures, sorter_free);
    g_clear_pointer(&meetings->arrivals, sorter_free);
    *counts = meetings->counts;
    return meetings_check(meetings, error);
}

static bool read_items(struct meetings *meetings, void *items, size_t size, size_t count)
{
    if (fread_unlocked(items, size, count, meetings->file) != count)
        meetings->failure = EIO;
    return !meetings->failure;
}

void meetings_visit(struct meetings *meetings, void (*visit)(void *self, const struct meeting *meeting),
                    void *self)
{
    if (fseeko(meetings->file, 0, SEEK_SET) != 0)
        meetings->failure = errno;
    struct header header;
    for (off_t at = 0; at < meetings->size && read_items(meetings, &header, sizeof header, 1);) {
        guint count = header.departure_count + header.arrival_count;
        if (count > meetings->moments->len)
            g_array_set_size(meetings->moments, count);
        struct moment *moments = (void *)meetings->moments->data;
        if (!read_items(meetings, moments, sizeof *moments, count))
            return;
        visit(self, &(struct meeting){moments, moments + header.departure_count, header.departure_count,
                                      header.arrival_count});
        at += (off_t)(sizeof header + count * sizeof *moments);
    }
}

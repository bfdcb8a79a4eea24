#include "tools/merge/links.h"

#include <math.h>

#include "base/pair_map.h"

enum {
    PEERS_WANTED = 32,
    LEAST_UNPRUNED = 16,
    SEARCH_STEPS = 64,
};

/* Far beyond any crystal; emulated machines come near it. */
static const double LARGEST_DRIFT = 0.05;

/* Points that came back are mirrored, so that every hull is an upper one. */
struct point {
    int64_t x;
    int64_t y;
};

struct link_collection {
    GArray *links;
    GHashTable *by_clocks;
    uint32_t *peer_counts;
    uint32_t *sets;
};

uint32_t *sets_new(uint32_t count)
{
    uint32_t *parents = g_new(uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        parents[i] = i;
    return parents;
}

uint32_t set_root(uint32_t *parents, uint32_t member)
{
    while (parents[member] != member)
        member = parents[member] = parents[parents[member]];
    return member;
}

bool set_join(uint32_t *parents, uint32_t one, uint32_t other)
{
    one = set_root(parents, one);
    other = set_root(parents, other);
    parents[MAX(one, other)] = MIN(one, other);
    return one != other;
}

static int compare_points(const void *one, const void *other)
{
    const struct point *a = one;
    const struct point *b = other;
    return a->x != b->x ? (a->x > b->x) - (a->x < b->x) : (a->y < b->y) - (a->y > b->y);
}

static bool rises_above(struct point middle, struct point left, struct point right)
{
    return (__int128)(middle.y - left.y) * (right.x - left.x) >
           (__int128)(right.y - left.y) * (middle.x - left.x);
}

static void prune(struct link *link, enum direction direction)
{
    GArray *hull = link->hulls[direction];
    g_array_sort(hull, compare_points);
    struct point *points = (void *)hull->data;
    guint kept = 0;
    for (guint i = 0; i < hull->len; i++) {
        if (kept && points[kept - 1].x == points[i].x)
            continue;
        while (kept >= 2 && !rises_above(points[kept - 1], points[kept - 2], points[i]))
            kept--;
        points[kept++] = points[i];
    }
    link->sizes_when_pruned[direction] = g_array_set_size(hull, kept)->len;
}

static struct link *find_link(struct link_collection *collection, uint32_t low, uint32_t high)
{
    /* GLib hashes the low half of a pointer. */
    void *key = GSIZE_TO_POINTER((uint64_t)low << 32 | (uint32_t)(high + low * UINT32_C(0x9e3779b1)));
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(collection->by_clocks, key));
    if (!number) {
        uint32_t *peers = collection->peer_counts;
        if (!set_join(collection->sets, low, high) && MIN(peers[low], peers[high]) >= PEERS_WANTED)
            return NULL;
        peers[low]++;
        peers[high]++;
        struct link link = {.clocks = {low, high},
                            .hulls = {g_array_new(FALSE, FALSE, sizeof(struct point)),
                                      g_array_new(FALSE, FALSE, sizeof(struct point))}};
        number = g_array_append_val(collection->links, link)->len;
        g_hash_table_insert(collection->by_clocks, key, GUINT_TO_POINTER(number));
    }
    return &g_array_index(collection->links, struct link, number - 1);
}

static void add_trip(struct link_collection *collection, const struct moment *from, const struct moment *to)
{
    struct link *link = from->clock == to->clock
                            ? NULL
                            : find_link(collection, MIN(from->clock, to->clock), MAX(from->clock, to->clock));
    if (!link)
        return;
    enum direction direction = from->clock < to->clock ? FORTH : BACK;
    struct point point =
        direction == FORTH ? (struct point){to->time, from->time} : (struct point){-from->time, -to->time};
    if (g_array_append_val(link->hulls[direction], point)->len >=
        2 * link->sizes_when_pruned[direction] + LEAST_UNPRUNED)
        prune(link, direction);
}

/* The first clock of each side stands in for the rest, or a collective would cost the square of its size. */
static void add_sync_point(void *self, const struct sync_point *sync_point)
{
    for (uint32_t i = 0; i < sync_point->arrival_count; i++)
        add_trip(self, &sync_point->departures[0], &sync_point->arrivals[i]);
    for (uint32_t i = 1; i < sync_point->departure_count; i++)
        add_trip(self, &sync_point->departures[i], &sync_point->arrivals[0]);
}

static void clear_link(void *link)
{
    g_array_unref(((struct link *)link)->hulls[FORTH]);
    g_array_unref(((struct link *)link)->hulls[BACK]);
}

GArray *links_collect(struct sync_points *sync_points, uint32_t clock_count)
{
    struct link_collection collection = {
        .links = g_array_new(FALSE, FALSE, sizeof(struct link)),
        .by_clocks = g_hash_table_new(NULL, NULL),
        .peer_counts = g_new0(uint32_t, clock_count),
        .sets = sets_new(clock_count),
    };
    g_array_set_clear_func(collection.links, clear_link);
    sync_points_visit(sync_points, add_sync_point, &collection);
    for (guint i = 0; i < collection.links->len; i++) {
        prune(&g_array_index(collection.links, struct link, i), FORTH);
        prune(&g_array_index(collection.links, struct link, i), BACK);
    }
    g_hash_table_unref(collection.by_clocks);
    g_free(collection.peer_counts);
    g_free(collection.sets);
    return collection.links;
}

static double highest_start(const GArray *hull, double rate)
{
    double highest = -INFINITY;
    for (guint i = 0; i < hull->len; i++) {
        struct point point = g_array_index(hull, struct point, i);
        highest = MAX(highest, (double)(point.y - point.x) - (rate - 1) * (double)point.x);
    }
    return highest;
}

double link_least_start(const struct link *link, double rate)
{
    return highest_start(link->hulls[FORTH], rate);
}

double link_greatest_start(const struct link *link, double rate)
{
    return -highest_start(link->hulls[BACK], rate);
}

/* Concave in the drift, and negative where no line fits. */
static double room(const struct link *link, double drift)
{
    return link_greatest_start(link, 1 + drift) - link_least_start(link, 1 + drift);
}

static double roomiest_drift(const struct link *link)
{
    double low = -LARGEST_DRIFT;
    double high = LARGEST_DRIFT;
    for (int step = 0; step < SEARCH_STEPS; step++) {
        double third = (high - low) / 3;
        if (room(link, low + third) < room(link, high - third))
            low += third;
        else
            high -= third;
    }
    return (low + high) / 2;
}

/* The last drift on the way from `inside` to `outside` that leaves so much room. */
static double edge_of_room(const struct link *link, double inside, double outside, double needed)
{
    for (int step = 0; step < SEARCH_STEPS; step++) {
        double middle = (inside + outside) / 2;
        *(room(link, middle) >= needed ? &inside : &outside) = middle;
    }
    return inside;
}

struct offset_estimate link_drift(const struct link *link)
{
    double best = roomiest_drift(link);
    /* Where no line fits, those count that miss by up to twice as much as the best. */
    double needed = MIN(0, 2 * room(link, best));
    double low = edge_of_room(link, best, -LARGEST_DRIFT, needed);
    double high = edge_of_room(link, best, LARGEST_DRIFT, needed);
    if (room(link, 0) >= needed)
        best = 0;
    /* With all of one direction before all of the other, the room grows without end on one side. */
    else if (fabs(best) > 0.99 * LARGEST_DRIFT)
        best = best > 0 ? low : high;
    return (struct offset_estimate){best, high - low};
}

struct offset_estimate link_drift_one_way(const struct link *link)
{
    const GArray *hull = link->hulls[link->hulls[FORTH]->len ? FORTH : BACK];
    const struct point *points = (const void *)hull->data;
    if (hull->len < 2)
        return (struct offset_estimate){0, 2 * LARGEST_DRIFT};
    int64_t middle = points[0].x + (points[hull->len - 1].x - points[0].x) / 2;
    guint right = 1;
    while (points[right].x < middle)
        right++;
    double drift =
        (double)(points[right].y - points[right - 1].y) / (double)(points[right].x - points[right - 1].x) - 1;
    return (struct offset_estimate){fabs(drift) < LARGEST_DRIFT ? drift : 0, LARGEST_DRIFT};
}

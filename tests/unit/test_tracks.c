#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>

#include "convert/tracks.h"

enum {
    TRACKS = 7,
    EVENTS_BEYOND_MEMORY = 100000 /* on each track */
};

static struct track_event event_at(uint32_t track, uint64_t index)
{
    return (struct track_event){index / 2 * 1000003, index % (TRACK_EXEC + 1), UINT32_MAX - track,
                                index % 3 ? ~index : 0};
}

static void fill(struct track_store *store, struct track *tracks, uint64_t count)
{
    for (uint64_t index = 0; index < count; index++)
        for (uint32_t track = 0; track < TRACKS; track++)
            track_add(store, &tracks[track], event_at(track, index));
    for (uint32_t track = 0; track < TRACKS; track++)
        track_close(store, &tracks[track]);
}

struct replay {
    uint32_t track;
    uint64_t count;
};

static void check_events(void *context, const struct track_event *events, size_t count)
{
    struct replay *replay = context;
    for (const struct track_event *event = events; event < events + count; event++) {
        struct track_event expected = event_at(replay->track, replay->count++);
        assert_true(event->time == expected.time && event->kind == expected.kind &&
                    event->subject == expected.subject && event->detail == expected.detail);
    }
}

static void assert_round_trip(const char *folder, uint64_t count)
{
    struct track_store *store = track_store_new(folder);
    struct track tracks[TRACKS] = {0};
    fill(store, tracks, count);
    for (uint32_t track = 0; track < TRACKS; track++) {
        struct replay replay = {track, 0};
        track_replay(store, &tracks[track], check_events, &replay);
        assert_int_equal(replay.count, count);
    }
    assert_int_equal(track_store_error(store), 0);
    track_store_free(store);
}

static void short_tracks_need_no_file(G_GNUC_UNUSED void **state)
{
    assert_round_trip("/dev/null", 0);
    assert_round_trip("/dev/null", 1000);
}

static void long_tracks_come_back_from_the_file(G_GNUC_UNUSED void **state)
{
    assert_round_trip(g_get_tmp_dir(), EVENTS_BEYOND_MEMORY);
}

static void a_file_that_cannot_be_made_is_an_error(G_GNUC_UNUSED void **state)
{
    struct track_store *store = track_store_new("/dev/null");
    struct track tracks[TRACKS] = {0};
    fill(store, tracks, EVENTS_BEYOND_MEMORY);
    assert_int_equal(track_store_error(store), ENOTDIR);
    track_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_tracks_need_no_file),
        cmocka_unit_test(long_tracks_come_back_from_the_file),
        cmocka_unit_test(a_file_that_cannot_be_made_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

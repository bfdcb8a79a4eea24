#include "features/calls/convert_io.h"

#include <fcntl.h>

#include "convert/timeline_states.h"

struct flag_name {
    uint64_t open_flags;
    uint32_t otf2_flag;
};

static const struct flag_name creation_flags[] = {
    {O_CREAT, OTF2_IO_CREATION_FLAG_CREATE},
    {O_TRUNC, OTF2_IO_CREATION_FLAG_TRUNCATE},
    {O_DIRECTORY, OTF2_IO_CREATION_FLAG_DIRECTORY},
    {O_EXCL, OTF2_IO_CREATION_FLAG_EXCLUSIVE},
    {O_NOCTTY, OTF2_IO_CREATION_FLAG_NO_CONTROLLING_TERMINAL},
    {O_NOFOLLOW, OTF2_IO_CREATION_FLAG_NO_FOLLOW},
    {O_PATH, OTF2_IO_CREATION_FLAG_PATH},
    {O_TMPFILE, OTF2_IO_CREATION_FLAG_TEMPORARY_FILE},
    {0},
};

static const struct flag_name status_flags[] = {
    {O_CLOEXEC, OTF2_IO_STATUS_FLAG_CLOSE_ON_EXEC},
    {O_APPEND, OTF2_IO_STATUS_FLAG_APPEND},
    {O_NONBLOCK, OTF2_IO_STATUS_FLAG_NON_BLOCKING},
    {O_ASYNC, OTF2_IO_STATUS_FLAG_ASYNC},
    {O_SYNC, OTF2_IO_STATUS_FLAG_SYNC},
    {O_DSYNC, OTF2_IO_STATUS_FLAG_DATA_SYNC},
    {O_DIRECT, OTF2_IO_STATUS_FLAG_AVOID_CACHING},
    {O_NOATIME, OTF2_IO_STATUS_FLAG_NO_ACCESS_TIME},
    {0},
};

static uint32_t translate(const struct flag_name *names, uint64_t flags)
{
    uint32_t translated = 0;
    for (; names->open_flags; names++)
        translated |= (flags & names->open_flags) == names->open_flags ? names->otf2_flag : 0;
    return translated;
}

static OTF2_IoAccessMode access_mode(uint64_t flags)
{
    if ((flags & O_ACCMODE) == O_RDONLY)
        return OTF2_IO_ACCESS_MODE_READ_ONLY;
    return (flags & O_ACCMODE) == O_WRONLY ? OTF2_IO_ACCESS_MODE_WRITE_ONLY : OTF2_IO_ACCESS_MODE_READ_WRITE;
}

void io_replay_clear(struct io_replay *io)
{
    pair_map_clear(&io->handles);
}

/* It counts as open from the start, until an event makes it. */
static uint32_t define(struct io_replay *io, uint64_t number, const char *path, uint64_t flags)
{
    struct timeline *timeline = io->timeline;
    uint32_t *slot = pair_map_claim(&io->handles, number, 0);
    if (!*slot) {
        uint32_t name = catalog_string(timeline->catalog, path);
        *slot = 1 + io_handles_add(&timeline->io,
                                   &(struct io_handle){name, io_handles_file(&timeline->io, name),
                                                       number >= FIRST_MPI_HANDLE ? IO_MPI : IO_POSIX, true,
                                                       access_mode(flags), translate(status_flags, flags),
                                                       number});
    }
    return *slot - 1;
}

void io_replay_read_handle(struct io_replay *io, const struct journal_entry *entry)
{
    define(io, entry_field(entry, HANDLE_NUMBER), entry->texts[0], entry_field(entry, HANDLE_FLAGS));
}

uint32_t io_replay_handle(struct io_replay *io, uint64_t number)
{
    return define(io, number, "[unknown]", O_RDWR);
}

static struct io_handle *create(struct io_replay *io, uint32_t handle)
{
    struct io_handle *created = &g_array_index(io->timeline->io.all, struct io_handle, handle);
    created->pre_created = false;
    return created;
}

static void add(struct io_replay *io, struct timeline_thread *thread, struct track_event event,
                const uint64_t *operands, size_t count)
{
    for (size_t i = 0; i < count; i++)
        states_add_past_event(io->timeline, thread,
                              (struct track_event){event.time, TRACK_OPERAND, 0, operands[i]});
    states_add_past_event(io->timeline, thread, event);
}

static void begin_operation(struct io_replay *io, struct timeline_thread *thread, uint64_t time,
                            const uint64_t *words, enum io_word word, OTF2_IoOperationMode mode,
                            struct io_in_flight *flight)
{
    uint64_t number = words[word];
    uint64_t bytes = mode == OTF2_IO_OPERATION_MODE_FLUSH ? 0 : words[IO_WORD_AMOUNT];
    bool is_collective = number >= FIRST_MPI_HANDLE && (words[IO_WORD_FLAGS] & IO_IS_COLLECTIVE);
    if (flight->count == 0)
        flight->matching = io->operations;
    uint32_t handle = flight->handles[flight->count++] = io_replay_handle(io, number);
    add(io, thread, (struct track_event){time, TRACK_IO_BEGIN, handle, 0},
        (const uint64_t[]){mode,
                           is_collective ? OTF2_IO_OPERATION_FLAG_COLLECTIVE : OTF2_IO_OPERATION_FLAG_NONE,
                           bytes, io->operations++},
        4);
}

static void begin_operations(struct io_replay *io, struct timeline_thread *thread, uint64_t time,
                             const uint64_t *words, struct io_in_flight *flight)
{
    uint64_t role = words[IO_WORD_ROLE];
    if (role == IO_READ || role == IO_TRANSFER)
        begin_operation(io, thread, time, words, IO_WORD_HANDLE, OTF2_IO_OPERATION_MODE_READ, flight);
    if (role == IO_WRITE || role == IO_TRANSFER)
        begin_operation(io, thread, time, words, role == IO_WRITE ? IO_WORD_HANDLE : IO_WORD_OTHER,
                        OTF2_IO_OPERATION_MODE_WRITE, flight);
    if (role == IO_FLUSH)
        begin_operation(io, thread, time, words, IO_WORD_HANDLE, OTF2_IO_OPERATION_MODE_FLUSH, flight);
}

void io_replay_begin(struct io_replay *io, struct timeline_thread *thread, uint64_t time,
                     const uint64_t *words, struct io_in_flight *flight)
{
    /* Without a handle, the descriptor was not open, or its path was lost; only the result tells which. */
    if (words[IO_WORD_HANDLE] && (words[IO_WORD_ROLE] != IO_TRANSFER || words[IO_WORD_OTHER]))
        begin_operations(io, thread, time, words, flight);
}

static void change_handles(struct io_replay *io, struct timeline_thread *thread, const uint64_t *words,
                           int64_t result)
{
    uint64_t now = io->timeline->now;
    uint64_t role = words[IO_WORD_ROLE];
    uint64_t flags = words[IO_WORD_FLAGS];
    uint64_t ended = role == IO_CLOSE       ? words[IO_WORD_HANDLE]
                     : role == IO_DUPLICATE ? words[IO_WORD_AMOUNT]
                                            : 0;
    if (ended)
        add(io, thread, (struct track_event){now, TRACK_IO_DESTROY, io_replay_handle(io, ended), 0}, NULL, 0);
    if (result < 0 || !words[IO_WORD_OTHER] || (role != IO_OPEN && role != IO_DUPLICATE))
        return;
    uint32_t made = io_replay_handle(io, words[IO_WORD_OTHER]);
    uint64_t status = create(io, made)->status;
    if (role == IO_OPEN)
        add(io, thread, (struct track_event){now, TRACK_IO_CREATE, made, 0},
            (const uint64_t[]){access_mode(flags), translate(creation_flags, flags),
                               translate(status_flags, flags)},
            3);
    else
        add(io, thread,
            (struct track_event){now, TRACK_IO_DUPLICATE, io_replay_handle(io, words[IO_WORD_HANDLE]), 0},
            (const uint64_t[]){made, status}, 2);
}

void io_replay_end(struct io_replay *io, struct timeline_thread *thread, const uint64_t *words,
                   int64_t result, struct io_in_flight *flight)
{
    uint64_t now = io->timeline->now;
    if (flight->count == 0 && (result >= 0 || words[IO_WORD_HANDLE]))
        begin_operations(io, thread, now, words, flight);
    for (uint32_t i = 0; i < flight->count; i++)
        add(io, thread, (struct track_event){now, TRACK_IO_COMPLETE, flight->handles[i], 0},
            (const uint64_t[]){(uint64_t)MAX(result, 0), flight->matching + i}, 2);
    /* Linux numbers the origins of a seek as OTF2 does. */
    if (words[IO_WORD_ROLE] == IO_SEEK && result >= 0 && words[IO_WORD_FLAGS] <= OTF2_IO_SEEK_HOLE)
        add(io, thread,
            (struct track_event){now, TRACK_IO_SEEK, io_replay_handle(io, words[IO_WORD_HANDLE]), 0},
            (const uint64_t[]){words[IO_WORD_AMOUNT], words[IO_WORD_FLAGS], (uint64_t)result}, 3);
    change_handles(io, thread, words, result);
}

void io_replay_cancel(struct io_replay *io, struct timeline_thread *thread, const struct io_in_flight *flight)
{
    for (uint32_t i = 0; i < flight->count; i++)
        add(io, thread, (struct track_event){io->timeline->now, TRACK_IO_CANCELLED, flight->handles[i], 0},
            (const uint64_t[]){flight->matching + i}, 1);
}

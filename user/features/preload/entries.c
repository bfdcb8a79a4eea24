#include "features/preload/entries.h"

#include "features/mpi/entries.h"
#include "journal/functions.h"

enum {
    /* Closed files are kept for their totals, and the oldest go when a process has had so many. */
    FILES_MAX = 4096
};

struct library_functions {
    char *path;
    uint16_t numbers[MPI_WRAPPED_ROWS];
    uint64_t defined_in[MPI_WRAPPED_ROWS]; /* a generation */
};

struct opened_file {
    struct mpi_event made; /* with the journal's handle as its `request` */
    uint64_t flags;
    uint64_t defined_in;
    uint64_t defined_at;
    bool is_closed;
    char name[];
};

struct caller_list {
    uint64_t resolved_in; /* a generation */
    uint32_t depth;       /* of `frames` */
    uint32_t address_count;
    uint32_t shared;                  /* outer frames, with `before` */
    const struct caller_list *before; /* the one that it last followed in the stream */
    uint64_t *addresses;
    struct frame frames[]; /* outermost first */
};

struct thread_entries {
    struct preload_journal *journal;
    struct preloaded_process *process;
    uint32_t tid;
    uint32_t stream_number;
    uint64_t library_address;
    struct library_functions *library; /* these two are found when first needed */
    struct journal_stream *stream;
    GPtrArray *paths;
    size_t frame_count;                  /* of all paths */
    const struct caller_list *last_path; /* in the stream's present block */
};

static void free_library(void *library)
{
    g_free(((struct library_functions *)library)->path);
    g_free(library);
}

void preload_journal_init(struct preload_journal *journal, const struct processes *processes,
                          struct binaries *binaries)
{
    journal->generation = 1;
    journal->processes = processes;
    journal->locator = locator_new(binaries);
    journal->libraries = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_library);
    journal->next_function = FIRST_PRELOADED_FUNCTION;
    journal->next_handle = FIRST_MPI_HANDLE;
}

void preload_journal_clear(struct preload_journal *journal)
{
    locator_free(journal->locator);
    g_hash_table_unref(journal->libraries);
}

struct preloaded_process *preloaded_process_new(uint32_t pid)
{
    return g_memdup2(&(struct preloaded_process){.pid = pid, .references = 1},
                     sizeof(struct preloaded_process));
}

void preloaded_process_release(void *pointer)
{
    struct preloaded_process *process = pointer;
    if (--process->references)
        return;
    g_clear_pointer(&process->files, g_hash_table_unref);
    g_free(process);
}

struct thread_entries *thread_entries_new(struct preload_journal *journal, struct preloaded_process *process,
                                          uint32_t tid, uint64_t library_address, uint32_t stream)
{
    struct thread_entries entries = {
        journal, process, tid, stream, library_address, .paths = g_ptr_array_new_with_free_func(g_free)};
    process->references++;
    return g_memdup2(&entries, sizeof entries);
}

void thread_entries_flush(struct thread_entries *entries)
{
    if (entries->stream)
        journal_flush(entries->stream);
}

void thread_entries_close(struct thread_entries *entries)
{
    g_clear_pointer(&entries->stream, journal_stream_free);
}

void thread_entries_free(struct thread_entries *entries)
{
    thread_entries_close(entries);
    preloaded_process_release(entries->process);
    g_ptr_array_unref(entries->paths);
    g_free(entries);
}

/* For the next entry. A stack must not lean on one in the block before. */
static struct journal_stream *stream_of(struct thread_entries *entries)
{
    if (!entries->stream)
        entries->stream = journal_stream_new(entries->journal->journal, STREAM_CALLS, entries->stream_number);
    if (journal_stream_is_fresh(entries->stream))
        entries->last_path = NULL;
    return entries->stream;
}

static const struct process *process_of(const struct thread_entries *entries)
{
    return processes_find(entries->journal->processes, entries->process->pid);
}

static struct library_functions *find_library(const struct thread_entries *entries, uint64_t time)
{
    const struct process *process = process_of(entries);
    const struct mapping *mapping =
        process ? address_space_find(&process->space, entries->library_address, time) : NULL;
    const char *path = mapping ? mapping->binary->path : "[unknown]";
    struct library_functions *library = g_hash_table_lookup(entries->journal->libraries, path);
    if (!library) {
        library = g_new0(struct library_functions, 1);
        library->path = g_strdup(path);
        g_hash_table_insert(entries->journal->libraries, library->path, library);
    }
    return library;
}

/* The last numbers serve every library once the others have run out. */
static uint32_t function_of(struct thread_entries *entries, const struct preload_header *header)
{
    struct preload_journal *journal = entries->journal;
    const uint32_t first_shared = LAST_PRELOADED_FUNCTION + 1 - MPI_WRAPPED_ROWS;
    if (!entries->library)
        entries->library = find_library(entries, header->time);
    struct library_functions *library = entries->library;
    uint16_t *number = &library->numbers[header->function];
    if (library->defined_in[header->function] == journal->generation)
        return *number;
    if (!*number)
        *number = (uint16_t)(journal->next_function < first_shared ? journal->next_function++
                                                                   : first_shared + header->function);
    library->defined_in[header->function] = journal->generation;
    journal_append_function(journal->session, *number, FUNCTION_MPI, mpi_function_rows[header->function].name,
                            library->path);
    return *number;
}

/* Anew for each journal, which thereby learns of the binaries. */
static void resolve(const struct thread_entries *entries, struct caller_list *path, uint64_t time)
{
    struct locator *locator = entries->journal->locator;
    locator_begin_ring(locator, false);
    locator_select(locator, process_of(entries), time);
    for (uint32_t i = 0; i < path->address_count; i++) {
        struct location location;
        locator_find(locator, path->addresses[i] - 1, &location);
        path->frames[path->depth - 1 - i] = location.frame;
    }
    path->resolved_in = entries->journal->generation;
    path->before = NULL;
}

bool entries_define_path(struct thread_entries *entries, const struct preload_path *record)
{
    size_t bytes = offsetof(struct preload_path, return_addresses) + record->depth * sizeof(uint64_t);
    if (record->header.path == 1) {
        g_ptr_array_set_size(entries->paths, 0);
        entries->frame_count = 0;
        entries->last_path = NULL;
    }
    if (record->header.path != entries->paths->len + 1 || !record->depth ||
        record->depth > PRELOAD_DEPTH_MAX || bytes > record->header.bytes ||
        entries->frame_count + record->depth > PRELOAD_PATH_FRAMES_MAX)
        return false;
    uint32_t count = (uint32_t)record->depth;
    uint32_t depth = count + (record->is_truncated != 0);
    struct caller_list *path =
        g_malloc(sizeof *path + depth * sizeof *path->frames + count * sizeof(uint64_t));
    *path = (struct caller_list){.depth = depth, .address_count = count};
    path->addresses = memcpy(path->frames + depth, record->return_addresses, count * sizeof(uint64_t));
    path->frames[0] =
        (struct frame){count == PRELOAD_DEPTH_MAX ? STACK_TOO_DEEP : STACK_NO_RULE, BINARY_ID_TRUNCATED};
    g_ptr_array_add(entries->paths, path);
    entries->frame_count += count;
    if (entries->journal->journal)
        resolve(entries, path, record->header.time);
    return true;
}

/* Returns the number of fields, which is 0 without a path. */
static uint32_t encode_path(struct thread_entries *entries, const struct preload_header *header,
                            uint64_t *fields)
{
    if (!header->path || header->path > entries->paths->len)
        return 0;
    struct caller_list *path = entries->paths->pdata[header->path - 1];
    const struct caller_list *last = entries->last_path;
    if (path->resolved_in != entries->journal->generation)
        resolve(entries, path, MAX(header->time, entries->journal->start));
    if (last && path->before != last) {
        path->before = last;
        path->shared = frames_in_common(path->frames, last->frames, MIN(path->depth, last->depth));
    }
    entries->last_path = path;
    return stack_encode_frames(path->frames, last ? path->shared : 0, path->depth, fields);
}

void entries_add_process(struct thread_entries *entries, const struct preload_process *record)
{
    struct preloaded_process *process = entries->process;
    process->is_introduced = true;
    process->introduction = record->process;
    process->introduction.pid = process->pid;
    process->introduction.header.time = record->header.time;
    if (entries->journal->journal)
        mpi_append_process(stream_of(entries), &process->introduction, false);
}

static gboolean is_closed(G_GNUC_UNUSED void *number, void *file, G_GNUC_UNUSED void *unused)
{
    return ((const struct opened_file *)file)->is_closed;
}

void entries_define_file(struct thread_entries *entries, const struct preload_file *record)
{
    struct preloaded_process *process = entries->process;
    size_t room = record->header.bytes - offsetof(struct preload_file, name);
    size_t length = strnlen(record->name, MIN(room, sizeof record->name));
    if (!process->files)
        process->files = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    /* Each thread tells of a file that it uses. After an exec, the numbers begin again. */
    const struct opened_file *known =
        g_hash_table_lookup(process->files, GSIZE_TO_POINTER(record->made.request));
    if (known && known->made.comm == record->made.comm && strlen(known->name) == length &&
        memcmp(known->name, record->name, length) == 0)
        return;
    if (g_hash_table_size(process->files) >= FILES_MAX)
        g_hash_table_foreach_remove(process->files, is_closed, NULL);
    if (g_hash_table_size(process->files) >= FILES_MAX)
        return;
    struct opened_file *file = g_malloc0(sizeof *file + length + 1);
    *file = (struct opened_file){.made = record->made, .flags = record->flags};
    file->made.kind = MPI_COMM_MADE;
    file->made.request = entries->journal->next_handle++;
    memcpy(file->name, record->name, length);
    g_hash_table_insert(process->files, GSIZE_TO_POINTER(record->made.request), file);
}

static void append_event(struct thread_entries *entries, const struct preload_header *header, uint64_t begin,
                         const struct mpi_event *event, const struct mpi_event_count *count)
{
    struct mpi_event_place place = {header->time, begin, entries->tid, function_of(entries, header)};
    mpi_append_event(stream_of(entries), &place, event, count);
}

/* NULL for one that is not known. Tells the journal of it. */
static struct opened_file *use_file(struct thread_entries *entries, const struct preload_header *header,
                                    uint64_t number)
{
    GHashTable *files = entries->process->files;
    struct opened_file *file = files ? g_hash_table_lookup(files, GSIZE_TO_POINTER(number)) : NULL;
    if (!file)
        return NULL;
    file->is_closed |= mpi_function_rows[header->function].action == ACTION_CLOSE_FILE;
    /* Rings are read one after another, so an earlier use may come later. */
    if (file->defined_in == entries->journal->generation && file->defined_at <= header->time)
        return file;
    file->defined_at = header->time;
    file->defined_in = entries->journal->generation;
    append_event(entries, header, header->time, &file->made, NULL);
    journal_append(stream_of(entries),
                   &(struct journal_entry){
                       .kind = ENTRY_HANDLE,
                       .time = header->time,
                       ENTRY_FIELDS([HANDLE_NUMBER] = file->made.request, [HANDLE_FLAGS] = file->flags),
                       .texts = {file->name}});
    return file;
}

static enum io_role role_of(const struct mpi_function_row *row)
{
    return row->action == ACTION_OPEN_FILE    ? IO_OPEN
           : row->action == ACTION_CLOSE_FILE ? IO_CLOSE
           : row->action == ACTION_USE_FILE   ? row->variant
                                              : IO_NONE;
}

/* Returns their number, and adds to the call's flags. */
static uint32_t fill_words(struct thread_entries *entries, const struct preload_call *call, uint64_t *words,
                           unsigned *flags)
{
    if (!call->file && !call->amount)
        return 0;
    const struct mpi_function_row *row = &mpi_function_rows[call->header.function];
    if (row->traits & TRAIT_POLLS) {
        *flags |= CALL_OF_POLLS;
        words[0] = call->amount;
        return 1;
    }
    const struct opened_file *file = use_file(entries, &call->header, call->file);
    uint64_t handle = file ? file->made.request : 0;
    bool opens = role_of(row) == IO_OPEN;
    *flags |= CALL_OF_IO;
    words[IO_WORD_ROLE] = role_of(row);
    words[IO_WORD_HANDLE] = opens ? 0 : handle;
    words[IO_WORD_OTHER] = opens ? handle : 0;
    words[IO_WORD_AMOUNT] = call->amount;
    words[IO_WORD_FLAGS] = opens && file                    ? file->flags
                           : row->traits & TRAIT_COLLECTIVE ? IO_IS_COLLECTIVE
                                                            : 0;
    return IO_WORDS;
}

static void append_call(struct thread_entries *entries, enum entry_kind kind, const struct preload_call *call,
                        unsigned flags, bool has_path)
{
    uint64_t *fields = entries->journal->fields;
    uint32_t word_count = fill_words(entries, call, fields + CALL_WORDS, &flags);
    fields[CALL_TID] = entries->tid;
    fields[CALL_FUNCTION] = function_of(entries, &call->header);
    fields[CALL_LEVEL] = 0;
    fields[CALL_FLAGS] = flags;
    fields[CALL_AGE] = call->header.time - MIN(call->begin, call->header.time);
    fields[CALL_RESULT] = zigzag_encode((uint64_t)call->result);
    fields[CALL_WORD_COUNT] = word_count;
    struct journal_stream *stream = stream_of(entries);
    uint32_t count = CALL_WORDS + word_count;
    count += has_path ? encode_path(entries, &call->header, fields + count) : 0;
    journal_append(stream,
                   &(struct journal_entry){
                       .kind = kind, .time = call->header.time, .fields = fields, .field_count = count});
}

void entries_add_call(struct thread_entries *entries, const struct preload_call *call, unsigned flags,
                      bool has_path)
{
    if (entries->journal->journal)
        append_call(entries, call->header.kind == PRELOAD_BEGIN ? ENTRY_CALL_BEGIN : ENTRY_CALL_END, call,
                    flags | CALL_PINNED, has_path);
}

void entries_add_event(struct thread_entries *entries, const struct preload_event *record)
{
    if (!entries->journal->journal)
        return;
    /* A blocking collective has one record in the ring, and two in the journal. */
    if (record->event.kind == MPI_COLLECTED && !record->event.request) {
        struct preload_event begins = *record;
        begins.header.time = MIN(record->begin, record->header.time);
        begins.event.kind = MPI_COLLECTING;
        append_event(entries, &begins.header, record->begin, &begins.event, NULL);
    }
    append_event(entries, &record->header, record->begin, &record->event, NULL);
}

static void append_tally(struct thread_entries *entries, const struct preload_total *total, uint64_t handle)
{
    enum io_role role = total->file ? role_of(&mpi_function_rows[total->header.function]) : IO_NONE;
    const uint64_t fields[] = {
        [TALLY_TID] = entries->tid,
        [TALLY_FUNCTION] = function_of(entries, &total->header),
        [TALLY_AGE] = total->header.time - MIN(total->until, total->header.time),
        [TALLY_COUNT] = total->count,
        [TALLY_READ_HANDLE] = role == IO_READ || role == IO_OPEN ? handle : 0,
        [TALLY_WRITTEN_HANDLE] = role == IO_WRITE || role == IO_FLUSH ? handle : 0,
        [TALLY_TOTAL] = total->total_ns,
        [TALLY_LEAST] = total->least_ns,
        [TALLY_MOST] = total->most_ns,
        [TALLY_BYTES] = total->event.bytes,
        [TALLY_ROLE] = role,
        [TALLY_FIRST_BUCKET] = TALLY_BUCKETS,
        [TALLY_HISTOGRAM] = tally_bin_field(MIN(total->bin, DURATION_BINS - 1), total->count),
    };
    journal_append(stream_of(entries), &(struct journal_entry){.kind = ENTRY_CALL_TALLY,
                                                               .time = total->header.time,
                                                               .fields = fields,
                                                               .field_count = G_N_ELEMENTS(fields)});
}

void entries_add_total(struct thread_entries *entries, const struct preload_total *total)
{
    const struct preload_header *header = &total->header;
    if (!entries->journal->journal || total->until < entries->journal->start || !total->count)
        return;
    const struct opened_file *file = use_file(entries, header, total->file);
    if (header->path)
        append_call(entries, ENTRY_TALLY_SITE, &(struct preload_call){*header, .begin = header->time}, 0,
                    true);
    if (total->event.kind != MPI_COUNTED) {
        struct mpi_event_count count = {total->count, total->bin,
                                        header->time - MIN(total->until, header->time)};
        append_event(entries, header, total->since, &total->event, &count);
        return;
    }
    if (total->event.comm)
        append_event(entries, header, header->time, &total->event, NULL);
    append_tally(entries, total, file ? file->made.request : 0);
}

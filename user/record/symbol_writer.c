#include "record/symbol_writer.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/varint.h"
#include "format/stack.h"
#include "record/perf_map_file.h"
#include "symbols/elf/kernel_addresses.h"
#include "symbols/elf/symbol_reader.h"

enum job_kind {
    JOB_KERNEL,
    JOB_BINARY,
    JOB_FORGET,
    JOB_CHECKPOINT,
    JOB_FLUSH,
    JOB_STOP
};

struct symbol_job {
    enum job_kind kind;
    uint32_t id;
    enum binary_kind binary_kind;
    char *path;
    struct file_identity identity;
    struct jit_process jit;
    uint64_t wall_ns;
    int file;
};

struct symbol_writer {
    struct journal *journal;
    struct journal_stream *stream;
    GThread *thread;
    GAsyncQueue *jobs;
    sem_t queue_room;
    sem_t kernel_saved;
    atomic_bool checkpoint_queued;
    atomic_uint flushes_queued;
    atomic_bool finished;
    unsigned perf_maps_max;
    unsigned perf_maps_unfollowed;
    int niceness;
    bool maps_are_final;
    GHashTable *perf_maps; /* by binary */
    char *modules;         /* as last saved; NULL when kernel symbols are not wanted */
    uint32_t current_binary;
};

static void append_symbol(struct journal_stream *stream, uint32_t binary, const struct symbol *symbol,
                          const uint64_t *origin)
{
    const uint64_t fields[] = {[SYMBOL_BINARY] = binary,
                               [SYMBOL_START] = zigzag_encode(symbol->start),
                               [SYMBOL_SIZE] = symbol->size,
                               [SYMBOL_ORIGIN] = origin ? zigzag_encode(*origin) : 0};
    journal_append(stream, &(struct journal_entry){
                               .kind = ENTRY_SYMBOL,
                               .fields = fields,
                               .field_count = SYMBOL_ORIGIN + (origin != NULL),
                               .texts = {symbol->name, symbol->module[0] ? symbol->module : NULL},
                           });
}

static void save_symbol(void *context, const struct symbol *symbol)
{
    const struct symbol_writer *symbol_writer = context;
    append_symbol(symbol_writer->stream, symbol_writer->current_binary, symbol, NULL);
}

static void save_kernel_symbol(void *stream, const struct symbol *piece, uint64_t origin)
{
    append_symbol(stream, BINARY_ID_KERNEL, piece, origin || piece->module[0] ? &origin : NULL);
}

static void save_module_symbol(void *stream, const struct symbol *piece, uint64_t origin)
{
    if (piece->module[0])
        save_kernel_symbol(stream, piece, origin);
}

void symbol_writer_append_bpf_program(struct journal_stream *stream, const struct symbol *symbol)
{
    kernel_symbol_substitute(symbol, save_kernel_symbol, stream);
}

/* Names and addresses, without the use counts that change all the time. */
static char *loaded_modules(void)
{
    g_autofree char *text = NULL;
    GString *modules = g_string_new(NULL);
    g_file_get_contents("/proc/modules", &text, NULL, NULL);
    char *rest = text;
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, " 0x"))
            g_string_append_printf(modules, "%.*s%s", (int)strcspn(line, " "), line, strstr(line, " 0x"));
    return g_string_free(modules, FALSE);
}

/* kallsyms also lists BPF programs. NULL when we may not know them. */
static char *loaded_code(const char *modules)
{
    GString *code = g_string_new(modules);
    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;)
        g_string_append_printf(code, " %u", id);
    return g_string_free(code, errno != ENOENT);
}

static bool read_kallsyms(const struct symbol_writer *symbol_writer, substituted_sink sink)
{
    FILE *kallsyms = fopen("/proc/kallsyms", "re");
    bool shown = kallsyms && kernel_symbols_read_substituted(kallsyms, sink, symbol_writer->stream);
    if (kallsyms)
        fclose(kallsyms);
    return shown;
}

/* Each interval of a rotation has a symbol writer of its own, and mostly the same kernel as the last. */
static void save_kernel_symbols(struct symbol_writer *symbol_writer)
{
    static GMutex lock;
    static GByteArray *last_blocks;
    static char *last_code;
    symbol_writer->modules = loaded_modules();
    char *code = loaded_code(symbol_writer->modules);
    g_mutex_lock(&lock);
    if (code && g_strcmp0(code, last_code) == 0) {
        journal_append_blocks(symbol_writer->journal, last_blocks);
    } else {
        g_clear_pointer(&last_blocks, g_byte_array_unref);
        journal_stream_copy_blocks(symbol_writer->stream, last_blocks = g_byte_array_new());
        if (!read_kallsyms(symbol_writer, save_kernel_symbol))
            message_notice("kernel frames will have no names: /proc/kallsyms hides its addresses.\n"
                           "That takes CAP_SYSLOG, and kernel.kptr_restrict below 2.");
        journal_stream_copy_blocks(symbol_writer->stream, NULL);
    }
    g_free(last_code);
    last_code = code;
    g_mutex_unlock(&lock);
}

static void save_new_modules(struct symbol_writer *symbol_writer)
{
    g_autofree char *saved = symbol_writer->modules;
    symbol_writer->modules = loaded_modules();
    if (!g_str_equal(saved, symbol_writer->modules))
        read_kallsyms(symbol_writer, save_module_symbol);
}

static void start_perf_map(struct symbol_writer *symbol_writer, uint32_t id, struct perf_map_file *map)
{
    if (g_hash_table_size(symbol_writer->perf_maps) < symbol_writer->perf_maps_max) {
        g_hash_table_insert(symbol_writer->perf_maps, GUINT_TO_POINTER(id), map);
        return;
    }
    perf_map_file_read(map, false, save_symbol, symbol_writer);
    perf_map_file_free(map);
    if (symbol_writer->perf_maps_unfollowed++ == 0)
        message_warning("more than %u processes run JIT code, so the later ones' perf maps are read only "
                        "once.\nRaise ulimit -n.",
                        symbol_writer->perf_maps_max);
}

static void report_unread_symbols(struct symbol_writer *symbol_writer, const char *path, const GError *error)
{
    g_autofree char *text =
        g_strdup_printf("the symbols of %s could not be read while recording: %s.", path, error->message);
    message_warning("%s\nIts functions get names only if the file is still there at the end.", text);
    journal_append(symbol_writer->stream, &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {text}});
}

static void save_binary(struct symbol_writer *symbol_writer, struct symbol_job *job)
{
    uint64_t fields[BINARY_BUILD_ID + 3] = {
        [BINARY_ID] = job->id,
        [BINARY_KIND] = job->binary_kind,
        [BINARY_INODE] = job->identity.inode,
        [BINARY_SIZE] = job->identity.size,
        [BINARY_MODIFIED] = job->identity.modified_ns,
        [BINARY_BUILD_ID_SIZE] = job->identity.build_id_size,
    };
    memcpy(&fields[BINARY_BUILD_ID], job->identity.build_id, job->identity.build_id_size);
    journal_append(symbol_writer->stream, &(struct journal_entry){.kind = ENTRY_BINARY,
                                                                  .fields = fields,
                                                                  .field_count = G_N_ELEMENTS(fields),
                                                                  .texts = {job->path}});
    AUTO_CLOSE int file = job->file;
    if (file < 0)
        return;
    symbol_writer->current_binary = job->id;
    if (job->binary_kind == BINARY_JIT) {
        start_perf_map(symbol_writer, job->id, perf_map_file_new(file, &job->jit, job->wall_ns));
        file = -1;
        return;
    }
    g_autoptr(GError) error = NULL;
    if (!symbol_reader_elf(file, save_symbol, symbol_writer, &error))
        report_unread_symbols(symbol_writer, job->path, error);
    /* Rewritten in place since it was mapped: those may have been another program's names. */
    if (job->path[0] == '/' && !file_identity_holds(&job->identity, file))
        journal_append(symbol_writer->stream, &(struct journal_entry){.kind = ENTRY_SYMBOLS_VOID,
                                                                      ENTRY_FIELDS([BINARY_ID] = job->id)});
}

static void follow_perf_map(void *id, void *map, void *context)
{
    struct symbol_writer *symbol_writer = context;
    symbol_writer->current_binary = GPOINTER_TO_UINT(id);
    perf_map_file_read(map, symbol_writer->maps_are_final, save_symbol, symbol_writer);
}

static void catch_up(struct symbol_writer *symbol_writer)
{
    g_hash_table_foreach(symbol_writer->perf_maps, follow_perf_map, symbol_writer);
    if (symbol_writer->modules)
        save_new_modules(symbol_writer);
    journal_flush(symbol_writer->stream);
}

static void run_job(struct symbol_writer *symbol_writer, struct symbol_job *job)
{
    void *map = g_hash_table_lookup(symbol_writer->perf_maps, GUINT_TO_POINTER(job->id));
    symbol_writer->maps_are_final = job->kind == JOB_FORGET || job->kind == JOB_STOP;
    switch (job->kind) {
    case JOB_KERNEL:
        save_kernel_symbols(symbol_writer);
        sem_post(&symbol_writer->kernel_saved);
        break;
    case JOB_BINARY:
        save_binary(symbol_writer, job);
        sem_post(&symbol_writer->queue_room);
        break;
    case JOB_FORGET:
        if (map)
            follow_perf_map(GUINT_TO_POINTER(job->id), map, symbol_writer);
        g_hash_table_remove(symbol_writer->perf_maps, GUINT_TO_POINTER(job->id));
        if (journal_is_passing(symbol_writer->journal))
            journal_append(
                symbol_writer->stream,
                &(struct journal_entry){.kind = ENTRY_SYMBOLS_VOID,
                                        ENTRY_FIELDS([BINARY_ID] = job->id, [VOID_IS_UNMAPPED] = true)});
        break;
    case JOB_FLUSH:
        catch_up(symbol_writer);
        symbol_writer->flushes_queued--;
        break;
    case JOB_CHECKPOINT:
        symbol_writer->checkpoint_queued = false;
        catch_up(symbol_writer);
        journal_sync(symbol_writer->journal);
        break;
    case JOB_STOP:
        catch_up(symbol_writer);
        symbol_writer->finished = true;
        break;
    }
}

static void *run(void *context)
{
    struct symbol_writer *symbol_writer = context;
    setpriority(PRIO_PROCESS, 0, symbol_writer->niceness);
    while (!symbol_writer->finished) {
        g_autofree struct symbol_job *job = g_async_queue_pop(symbol_writer->jobs);
        run_job(symbol_writer, job);
        g_free(job->path);
    }
    return NULL;
}

static void enqueue(struct symbol_writer *symbol_writer, struct symbol_job job)
{
    g_async_queue_push(symbol_writer->jobs, g_memdup2(&job, sizeof job));
}

struct symbol_writer *symbol_writer_start(struct journal *journal, bool kernel_symbols,
                                          unsigned descriptor_budget, int niceness)
{
    struct symbol_writer *symbol_writer = g_new0(struct symbol_writer, 1);
    symbol_writer->journal = journal;
    symbol_writer->niceness = niceness;
    symbol_writer->stream = journal_stream_new(journal, STREAM_SYMBOLS, 0);
    symbol_writer->jobs = g_async_queue_new();
    symbol_writer->perf_maps_max = descriptor_budget / 2;
    symbol_writer->perf_maps = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)perf_map_file_free);
    sem_init(&symbol_writer->queue_room, 0, MAX(descriptor_budget / 2, 1));
    sem_init(&symbol_writer->kernel_saved, 0, !kernel_symbols);
    if (kernel_symbols)
        enqueue(symbol_writer, (struct symbol_job){.kind = JOB_KERNEL});
    symbol_writer->thread = g_thread_new("symbols", run, symbol_writer);
    return symbol_writer;
}

void symbol_writer_await_kernel(struct symbol_writer *symbol_writer)
{
    sem_wait(&symbol_writer->kernel_saved);
}

void symbol_writer_finish(struct symbol_writer *symbol_writer)
{
    enqueue(symbol_writer, (struct symbol_job){.kind = JOB_STOP});
}

bool symbol_writer_has_finished(const struct symbol_writer *symbol_writer)
{
    return symbol_writer->finished;
}

void symbol_writer_free(struct symbol_writer *symbol_writer)
{
    g_thread_join(symbol_writer->thread);
    journal_stream_free(symbol_writer->stream);
    g_async_queue_unref(symbol_writer->jobs);
    g_hash_table_unref(symbol_writer->perf_maps);
    sem_destroy(&symbol_writer->queue_room);
    sem_destroy(&symbol_writer->kernel_saved);
    g_free(symbol_writer->modules);
    g_free(symbol_writer);
}

void symbol_writer_add_binary(struct symbol_writer *symbol_writer, const struct binary *binary, int file)
{
    /* Without its segments, its frames are file offsets, which no symbol or debug file must name. */
    if (binary->kind == BINARY_ELF && !binary->rules)
        io_close(&file);
    struct file_identity identity = binary->rules ? binary->identity : (struct file_identity){0};
    sem_wait(&symbol_writer->queue_room);
    enqueue(symbol_writer, (struct symbol_job){JOB_BINARY, binary->id, binary->kind, g_strdup(binary->path),
                                               identity, binary->jit, binary->wall_ns, file});
}

void symbol_writer_forget_binary(struct symbol_writer *symbol_writer, const struct binary *binary)
{
    if (binary->kind == BINARY_JIT || journal_is_passing(symbol_writer->journal))
        enqueue(symbol_writer, (struct symbol_job){.kind = JOB_FORGET, .id = binary->id});
}

void symbol_writer_checkpoint(struct symbol_writer *symbol_writer)
{
    if (!atomic_exchange(&symbol_writer->checkpoint_queued, true))
        enqueue(symbol_writer, (struct symbol_job){.kind = JOB_CHECKPOINT});
}

void symbol_writer_flush(struct symbol_writer *symbol_writer)
{
    symbol_writer->flushes_queued++;
    enqueue(symbol_writer, (struct symbol_job){.kind = JOB_FLUSH});
}

bool symbol_writer_has_flushed(const struct symbol_writer *symbol_writer)
{
    return symbol_writer->flushes_queued == 0;
}

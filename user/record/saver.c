#include "record/saver.h"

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

struct job {
    enum job_kind kind;
    uint32_t id;
    enum binary_kind binary_kind;
    char *path;
    struct file_identity identity;
    struct jit_process jit;
    uint64_t wall_ns;
    int file;
};

struct saver {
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
    const struct saver *saver = context;
    append_symbol(saver->stream, saver->current_binary, symbol, NULL);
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

void saver_append_bpf_program(struct journal_stream *stream, const struct symbol *symbol)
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

static bool read_kallsyms(const struct saver *saver, substituted_sink sink)
{
    FILE *kallsyms = fopen("/proc/kallsyms", "re");
    bool shown = kallsyms && kernel_symbols_read_substituted(kallsyms, sink, saver->stream);
    if (kallsyms)
        fclose(kallsyms);
    return shown;
}

/* Each interval of a rotation has a saver of its own, and mostly the same kernel as the last. */
static void save_kernel_symbols(struct saver *saver)
{
    static GMutex lock;
    static GByteArray *last_blocks;
    static char *last_code;
    saver->modules = loaded_modules();
    char *code = loaded_code(saver->modules);
    g_mutex_lock(&lock);
    if (code && g_strcmp0(code, last_code) == 0) {
        journal_append_blocks(saver->journal, last_blocks);
    } else {
        g_clear_pointer(&last_blocks, g_byte_array_unref);
        journal_stream_copy_blocks(saver->stream, last_blocks = g_byte_array_new());
        if (!read_kallsyms(saver, save_kernel_symbol))
            message_notice("kernel frames will have no names: /proc/kallsyms hides its addresses.\n"
                           "That takes CAP_SYSLOG, and kernel.kptr_restrict below 2.");
        journal_stream_copy_blocks(saver->stream, NULL);
    }
    g_free(last_code);
    last_code = code;
    g_mutex_unlock(&lock);
}

static void save_new_modules(struct saver *saver)
{
    g_autofree char *saved = saver->modules;
    saver->modules = loaded_modules();
    if (!g_str_equal(saved, saver->modules))
        read_kallsyms(saver, save_module_symbol);
}

static void start_perf_map(struct saver *saver, uint32_t id, struct perf_map_file *map)
{
    if (g_hash_table_size(saver->perf_maps) < saver->perf_maps_max) {
        g_hash_table_insert(saver->perf_maps, GUINT_TO_POINTER(id), map);
        return;
    }
    perf_map_file_read(map, false, save_symbol, saver);
    perf_map_file_free(map);
    if (saver->perf_maps_unfollowed++ == 0)
        message_warning("more than %u processes run JIT code, so the later ones' perf maps are read only "
                        "once.\nRaise ulimit -n.",
                        saver->perf_maps_max);
}

static void report_unread_symbols(struct saver *saver, const char *path, const GError *error)
{
    g_autofree char *text =
        g_strdup_printf("the symbols of %s could not be read while recording: %s.", path, error->message);
    message_warning("%s\nIts functions get names only if the file is still there at the end.", text);
    journal_append(saver->stream, &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {text}});
}

static void save_binary(struct saver *saver, struct job *job)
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
    journal_append(saver->stream, &(struct journal_entry){.kind = ENTRY_BINARY,
                                                          .fields = fields,
                                                          .field_count = G_N_ELEMENTS(fields),
                                                          .texts = {job->path}});
    AUTO_CLOSE int file = job->file;
    if (file < 0)
        return;
    saver->current_binary = job->id;
    if (job->binary_kind == BINARY_JIT) {
        start_perf_map(saver, job->id, perf_map_file_new(file, &job->jit, job->wall_ns));
        file = -1;
        return;
    }
    g_autoptr(GError) error = NULL;
    if (!symbol_reader_elf(file, save_symbol, saver, &error))
        report_unread_symbols(saver, job->path, error);
    /* Rewritten in place since it was mapped: those may have been another program's names. */
    if (job->path[0] == '/' && !file_identity_holds(&job->identity, file))
        journal_append(saver->stream, &(struct journal_entry){.kind = ENTRY_SYMBOLS_VOID,
                                                              ENTRY_FIELDS([BINARY_ID] = job->id)});
}

static void follow_perf_map(void *id, void *map, void *context)
{
    struct saver *saver = context;
    saver->current_binary = GPOINTER_TO_UINT(id);
    perf_map_file_read(map, saver->maps_are_final, save_symbol, saver);
}

static void catch_up(struct saver *saver)
{
    g_hash_table_foreach(saver->perf_maps, follow_perf_map, saver);
    if (saver->modules)
        save_new_modules(saver);
    journal_flush(saver->stream);
}

static void run_job(struct saver *saver, struct job *job)
{
    void *map = g_hash_table_lookup(saver->perf_maps, GUINT_TO_POINTER(job->id));
    saver->maps_are_final = job->kind == JOB_FORGET || job->kind == JOB_STOP;
    switch (job->kind) {
    case JOB_KERNEL:
        save_kernel_symbols(saver);
        sem_post(&saver->kernel_saved);
        break;
    case JOB_BINARY:
        save_binary(saver, job);
        sem_post(&saver->queue_room);
        break;
    case JOB_FORGET:
        if (map)
            follow_perf_map(GUINT_TO_POINTER(job->id), map, saver);
        g_hash_table_remove(saver->perf_maps, GUINT_TO_POINTER(job->id));
        if (journal_is_passing(saver->journal))
            journal_append(
                saver->stream,
                &(struct journal_entry){.kind = ENTRY_SYMBOLS_VOID,
                                        ENTRY_FIELDS([BINARY_ID] = job->id, [VOID_IS_UNMAPPED] = true)});
        break;
    case JOB_FLUSH:
        catch_up(saver);
        saver->flushes_queued--;
        break;
    case JOB_CHECKPOINT:
        saver->checkpoint_queued = false;
        catch_up(saver);
        journal_sync(saver->journal);
        break;
    case JOB_STOP:
        catch_up(saver);
        saver->finished = true;
        break;
    }
}

static void *run(void *context)
{
    struct saver *saver = context;
    setpriority(PRIO_PROCESS, 0, saver->niceness);
    while (!saver->finished) {
        g_autofree struct job *job = g_async_queue_pop(saver->jobs);
        run_job(saver, job);
        g_free(job->path);
    }
    return NULL;
}

static void enqueue(struct saver *saver, struct job job)
{
    g_async_queue_push(saver->jobs, g_memdup2(&job, sizeof job));
}

struct saver *saver_start(struct journal *journal, bool kernel_symbols, unsigned descriptor_budget,
                          int niceness)
{
    struct saver *saver = g_new0(struct saver, 1);
    saver->journal = journal;
    saver->niceness = niceness;
    saver->stream = journal_stream_new(journal, STREAM_SYMBOLS, 0);
    saver->jobs = g_async_queue_new();
    saver->perf_maps_max = descriptor_budget / 2;
    saver->perf_maps = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)perf_map_file_free);
    sem_init(&saver->queue_room, 0, MAX(descriptor_budget / 2, 1));
    sem_init(&saver->kernel_saved, 0, !kernel_symbols);
    if (kernel_symbols)
        enqueue(saver, (struct job){.kind = JOB_KERNEL});
    saver->thread = g_thread_new("saver", run, saver);
    return saver;
}

void saver_await_kernel(struct saver *saver)
{
    sem_wait(&saver->kernel_saved);
}

void saver_finish(struct saver *saver)
{
    enqueue(saver, (struct job){.kind = JOB_STOP});
}

bool saver_has_finished(const struct saver *saver)
{
    return saver->finished;
}

void saver_free(struct saver *saver)
{
    g_thread_join(saver->thread);
    journal_stream_free(saver->stream);
    g_async_queue_unref(saver->jobs);
    g_hash_table_unref(saver->perf_maps);
    sem_destroy(&saver->queue_room);
    sem_destroy(&saver->kernel_saved);
    g_free(saver->modules);
    g_free(saver);
}

void saver_add_binary(struct saver *saver, const struct binary *binary, int file)
{
    /* Without its segments, its frames are file offsets, which no symbol or debug file must name. */
    if (binary->kind == BINARY_ELF && !binary->rules)
        io_close(&file);
    struct file_identity identity = binary->rules ? binary->identity : (struct file_identity){0};
    sem_wait(&saver->queue_room);
    enqueue(saver, (struct job){JOB_BINARY, binary->id, binary->kind, g_strdup(binary->path), identity,
                                binary->jit, binary->wall_ns, file});
}

void saver_forget_binary(struct saver *saver, const struct binary *binary)
{
    if (binary->kind == BINARY_JIT || journal_is_passing(saver->journal))
        enqueue(saver, (struct job){.kind = JOB_FORGET, .id = binary->id});
}

void saver_checkpoint(struct saver *saver)
{
    if (!atomic_exchange(&saver->checkpoint_queued, true))
        enqueue(saver, (struct job){.kind = JOB_CHECKPOINT});
}

void saver_flush(struct saver *saver)
{
    saver->flushes_queued++;
    enqueue(saver, (struct job){.kind = JOB_FLUSH});
}

bool saver_has_flushed(const struct saver *saver)
{
    return saver->flushes_queued == 0;
}

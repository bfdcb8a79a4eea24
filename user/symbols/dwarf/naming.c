/* Tries the richest way to name a binary's addresses first, and a plainer one each time that fails. */
#include "symbols/dwarf/naming.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/message.h"
#include "base/units.h"
#include "sandbox/sandbox.h"
#include "symbols/dwarf/debug_access.h"
#include "symbols/dwarf/debug_requests.h"
#include "symbols/dwarf/namer.h"
#include "symbols/dwarf/place_list.h"
#include "symbols/elf/qualifiers.h"

#define MEMORY_LIMIT (4096 * MIB)

enum {
    DEMANGLING_LIMIT_MS = 20 * 1000,
    DEBUG_INFO_LIMIT_MS = 60 * 1000,
};

struct naming_request {
    uint64_t address;
    size_t index; /* the caller's */
};

struct place_delivery {
    const struct naming_source *source;
    const struct naming_request *requests;
    naming_sink sink;
    void *context;
};

static void deliver(void *context, size_t position, const struct place *places, size_t count)
{
    const struct place_delivery *delivery = context;
    const struct naming_source *source = delivery->source;
    uint64_t address = delivery->requests[position].address;
    struct named_address named = {source->path, address, places, count};
    g_autofree char *module = NULL;
    if (source->kind == BINARY_KERNEL) {
        /* Archives get shared, so no offset may give away where the kernel was loaded. */
        const struct symbol *symbol = symbol_table_find(source->symbols, address);
        named.offset = symbol ? address - symbol_table_module_start(source->symbols, symbol->module) : 0;
        module = g_strconcat("[", symbol && symbol->module[0] ? symbol->module : "kernel", "]", NULL);
        named.binary = module;
    }
    delivery->sink(delivery->context, delivery->requests[position].index, &named);
}

static void add_to_table(void *table, const struct symbol *symbol)
{
    symbol_table_add(table, symbol);
}

/* NULL unless the file is still there. */
static struct symbol_table *read_symbols_from_file(const struct naming_source *source)
{
    AUTO_CLOSE int file = source->path[0] == '/' ? file_open_regular(AT_FDCWD, source->path) : -1;
    struct file_identity found;
    file_identity_read(file, &found);
    if (file < 0 || !file_identity_is_same(&source->identity, &found))
        return NULL;
    struct symbol_table *symbols = symbol_table_new();
    elf_symbols_read(file, add_to_table, symbols);
    return symbols;
}

static GBytes *run_task(void *context)
{
    struct namer_task task = *(const struct namer_task *)context;
    struct naming_source source = *task.source;
    struct symbol_table *symbols = source.may_lack_symbols ? read_symbols_from_file(&source) : NULL;
    if (symbols)
        source.symbols = symbols;
    task.source = &source;
    GBytes *packed = namer_run(&task);
    symbol_table_free(symbols);
    return packed;
}

static GBytes *run_in_sandbox(struct namer_task *task, GError **error)
{
    const struct naming_source *source = task->source;
    bool may_download = task->search && task->search->may_download;
    unsigned milliseconds = may_download   ? DOWNLOAD_LIMIT_MS
                            : task->search ? DEBUG_INFO_LIMIT_MS
                                           : DEMANGLING_LIMIT_MS;
    struct debug_access *files = debug_access_new(source->path, &source->identity);
    struct debug_server server = {debug_access_open, files, may_download ? DOWNLOADS_PER_BINARY : 0};
    struct sandbox_access access = {
        .open = task->search || source->may_lack_symbols ? debug_request_serve : NULL, .context = &server};
    GBytes *packed =
        sandbox_fork(run_task, task, &access, &(struct sandbox_limits){milliseconds, MEMORY_LIMIT, 0}, error);
    if (packed && debug_access_refused(files))
        message_warning(
            "%s was not read for the frames of %s: whoever made that binary may not be allowed to "
            "read it.\nFor their lines, make it readable to everyone and record again.",
            debug_access_refused(files), source->path);
    debug_access_free(files);
    return packed;
}

static bool deliver_from_sandbox(struct namer_task *task, struct place_delivery *delivery, GError **error)
{
    g_autoptr(GBytes) packed = run_in_sandbox(task, error);
    if (!packed)
        return false;
    if (!place_list_unpack(packed, task->count, deliver, delivery))
        return fail(error, "its result was damaged");
    if (place_list_problem(packed))
        message_warning(
            "cannot read all debug information of %s: %s.\nIts frames lack lines or inlined functions. "
            "Restore that file or rebuild, and record again; --dwarf none skips this step.",
            task->source->path, place_list_problem(packed));
    return true;
}

static void deliver_directly(const struct namer_task *task, struct place_delivery *delivery)
{
    g_autoptr(GBytes) packed = namer_run(task);
    place_list_unpack(packed, task->count, deliver, delivery);
}

static void deliver_untrusted(struct namer_task task, enum dwarf_mode mode, struct place_delivery *delivery)
{
    const char *path = task.source->path;
    g_autoptr(GError) debug_error = NULL;
    if (task.source->kind == BINARY_ELF && mode != DWARF_NONE) {
        struct debug_search search = {SYSTEM_DEBUG_DIRECTORY, .may_download = mode == DWARF_FULL};
        struct namer_task rich = task;
        rich.search = &search;
        if (deliver_from_sandbox(&rich, delivery, &debug_error))
            return;
    }

    g_autoptr(GError) demangling_error = NULL;
    if (!deliver_from_sandbox(&task, delivery, &demangling_error)) {
        message_warning("cannot %s the names in %s: %s.\nIts functions keep the linker names that were "
                        "saved, and have no "
                        "lines.",
                        task.source->may_lack_symbols ? "read" : "demangle", path, demangling_error->message);
        task.demangles = false;
        deliver_directly(&task, delivery);
    } else if (debug_error) {
        message_warning("cannot read the debug information of %s: %s.\nIts frames have no lines or inlined "
                        "functions. --dwarf none skips this step.",
                        path, debug_error->message);
    }
}

static int compare_requests(const void *left, const void *right)
{
    const struct naming_request *a = left;
    const struct naming_request *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

void naming_resolve(const struct naming_source *source, enum dwarf_mode mode, const uint64_t *addresses,
                    size_t count, naming_sink sink, void *context)
{
    if (count == 0)
        return;
    g_autofree struct naming_request *requests = g_new(struct naming_request, count);
    for (size_t i = 0; i < count; i++)
        requests[i] = (struct naming_request){addresses[i], i};
    qsort(requests, count, sizeof *requests, compare_requests);
    g_autofree uint64_t *sorted = g_new(uint64_t, count);
    for (size_t i = 0; i < count; i++)
        sorted[i] = requests[i].address;

    struct place_delivery delivery = {source, requests, sink, context};
    struct namer_task task = {.source = source, .addresses = sorted, .count = count, .demangles = true};
    if (source->kind == BINARY_KERNEL)
        deliver_directly(&task, &delivery);
    else
        deliver_untrusted(task, mode, &delivery);
}

static void keep_qualifier(void *qualifiers, size_t position, const struct place *places,
                           G_GNUC_UNUSED size_t count)
{
    ((char **)qualifiers)[position] = g_strdup(places->function + unqualified_length(places->function));
}

GStrv naming_qualifiers(int file, const char *path, enum dwarf_mode mode, const uint64_t *addresses,
                        size_t count)
{
    GStrv qualifiers = g_new0(char *, count + 1);
    if (count == 0)
        return qualifiers;
    struct naming_source source = {BINARY_ELF, path, .symbols = symbol_table_new()};
    file_identity_read(file, &source.identity);
    elf_symbols_read(file, add_to_table, source.symbols);
    struct debug_search search = {SYSTEM_DEBUG_DIRECTORY, .may_download = mode == DWARF_FULL};
    g_autoptr(GBytes) packed = namer_run(&(struct namer_task){
        &source, addresses, count, mode == DWARF_NONE ? NULL : &search, .demangles = true});
    place_list_unpack(packed, count, keep_qualifier, qualifiers);
    symbol_table_free(source.symbols);
    return qualifiers;
}

#include "symbols/elf/symbol_reader.h"

#include <string.h>

#include "base/message.h"
#include "base/units.h"
#include "sandbox/parse.h"

static const struct sandbox_limits limits = {.milliseconds = 60000, .memory_bytes = 2048 * MIB};

static void pack_symbol(void *answer, const struct symbol *symbol)
{
    const uint64_t numbers[] = {symbol->start, symbol->size};
    g_string_append_len(answer, (const char *)numbers, sizeof numbers);
    g_string_append_c(
        g_string_append_len(answer, symbol->name, (gssize)strnlen(symbol->name, SYMBOL_NAME_MAX)), '\0');
    g_string_append_c(
        g_string_append_len(answer, symbol->module, (gssize)strnlen(symbol->module, SYMBOL_NAME_MAX)), '\0');
}

static GString *begin_answer(void)
{
    return g_string_new_len((const char *)&(uint64_t){0}, sizeof(uint64_t));
}

static GBytes *read_elf(G_GNUC_UNUSED GBytes *request, const int *files)
{
    GString *answer = begin_answer();
    elf_symbols_read(files[0], pack_symbol, answer);
    return g_string_free_to_bytes(answer);
}

static GBytes *read_perf_map(GBytes *text, G_GNUC_UNUSED const int *files)
{
    GString *answer = begin_answer();
    uint64_t used = perf_map_parse(g_bytes_get_data(text, NULL), g_bytes_get_size(text), pack_symbol, answer);
    memcpy(answer->str, &used, sizeof used);
    return g_string_free_to_bytes(answer);
}

SANDBOX_JOB(elf_job, read_elf);
SANDBOX_JOB(perf_map_job, read_perf_map);

static const char *take_text(const char **at, const char *end)
{
    const char *text = *at;
    const char *terminator = memchr(text, '\0', MIN((size_t)(end - text), SYMBOL_NAME_MAX + 1));
    if (!terminator)
        return NULL;
    *at = terminator + 1;
    return text;
}

/* Without a sink, this only checks. */
static bool visit_symbols(const char *at, const char *end, symbol_sink sink, void *context)
{
    while (at < end) {
        uint64_t numbers[2];
        if ((size_t)(end - at) < sizeof numbers)
            return false;
        memcpy(numbers, at, sizeof numbers);
        at += sizeof numbers;
        struct symbol symbol = {numbers[0], numbers[1], take_text(&at, end), NULL};
        if (!symbol.name || !(symbol.module = take_text(&at, end)) || symbol.size > UINT64_MAX - symbol.start)
            return false;
        if (sink)
            sink(context, &symbol);
    }
    return true;
}

bool symbol_reader_unpack(GBytes *answer, uint64_t *number, symbol_sink sink, void *context)
{
    size_t size = 0;
    const char *bytes = g_bytes_get_data(answer, &size);
    if (size < sizeof *number)
        return false;
    memcpy(number, bytes, sizeof *number);
    return visit_symbols(bytes + sizeof *number, bytes + size, NULL, NULL) &&
           visit_symbols(bytes + sizeof *number, bytes + size, sink, context);
}

/* Frees the answer, which is NULL after a failure. */
static bool deliver(GBytes *answer, uint64_t *number, symbol_sink sink, void *context, GError **error)
{
    g_autoptr(GBytes) owned = answer;
    return owned &&
           (symbol_reader_unpack(owned, number, sink, context) || fail(error, "the result was damaged"));
}

bool symbol_reader_elf(int file, symbol_sink sink, void *context, GError **error)
{
    return deliver(parse_file(&elf_job, file, NULL, 0, &limits, error), &(uint64_t){0}, sink, context, error);
}

bool symbol_reader_perf_map(int file, const char *text, size_t length, size_t *used, symbol_sink sink,
                            void *context, GError **error)
{
    uint64_t number = 0;
    bool is_read =
        deliver(parse_file(&perf_map_job, file, text, length, &limits, error), &number, sink, context, error);
    *used = MIN(number, length);
    return is_read;
}

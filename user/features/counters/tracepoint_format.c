#include "features/counters/tracepoint_format.h"

#include <event-parse.h>
#include <fnmatch.h>
#include <string.h>

#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "base/varint.h"
#include "perf/tracefs.h"

enum {
    ELEMENTS_MAX = 16,
    HEX_BYTES_MAX = 256,
    ALL_TEXTS_MAX = 16000, /* what a journal's entry holds */
};

static void clear_value(void *pointer)
{
    struct tracepoint_value *value = pointer;
    g_free(value->name);
    g_free(value->c_type);
}

void tracepoint_free(struct tracepoint *tracepoint)
{
    g_free(tracepoint->name);
    g_array_unref(tracepoint->values);
    g_free(tracepoint);
}

static void add_value(struct tracepoint *tracepoint, const struct tep_format_field *field, int element,
                      struct tracepoint_value value)
{
    if (tracepoint->values->len == TRACEPOINT_FIELDS_MAX)
        return;
    value.name = element < 0 ? g_strdup(field->name) : g_strdup_printf("%s[%d]", field->name, element);
    value.c_type = g_strdup(field->type);
    g_array_append_val(tracepoint->values, value);
}

static bool holds_text(const struct tep_format_field *field)
{
    return strstr(field->type, "char") && !strstr(field->type, "unsigned") && !strchr(field->type, '*');
}

static bool is_number_size(unsigned size)
{
    return size == 1 || size == 2 || size == 4 || size == 8;
}

static void add_dynamic(struct tracepoint *tracepoint, const struct tep_format_field *field)
{
    uint16_t base = field->flags & TEP_FIELD_IS_RELATIVE ? field->offset + field->size : 0;
    for (size_t i = 0; i < HIT_DYNAMIC_MAX; i++) {
        if (tracepoint->layout.dynamic[i].place)
            continue;
        tracepoint->layout.dynamic[i].place = field->offset;
        tracepoint->layout.dynamic[i].base = base;
        add_value(tracepoint, field, -1,
                  (struct tracepoint_value){.type = FIELD_TEXT,
                                            .storage = STORED_DYNAMIC,
                                            .in_hex = !holds_text(field),
                                            .place = field->offset,
                                            .size = base});
        return;
    }
}

/* A system call's buffers hold users' data, and are not read. */
static void add_if_string(struct tracepoint *tracepoint, const struct tep_format_field *field)
{
    bool is_path = strstr(field->name, "name") || strstr(field->name, "path");
    if (!g_str_equal(field->type, "const char *") || (tracepoint->layout.in_user_memory && !is_path))
        return;
    for (uint16_t i = 0; i < HIT_POINTERS_MAX; i++) {
        if (tracepoint->layout.pointers[i])
            continue;
        tracepoint->layout.pointers[i] = field->offset;
        add_value(
            tracepoint, field, -1,
            (struct tracepoint_value){.type = FIELD_TEXT, .storage = STORED_BEHIND_POINTER, .place = i});
        return;
    }
}

static void add_in_place(struct tracepoint *tracepoint, const struct tep_format_field *field)
{
    struct tracepoint_value value = {
        .type = field->flags & TEP_FIELD_IS_SIGNED ? FIELD_SIGNED : FIELD_UNSIGNED,
        .place = field->offset,
        .size = field->size,
    };
    bool is_array = field->flags & TEP_FIELD_IS_ARRAY;
    unsigned elements = is_array ? field->arraylen : 0;
    unsigned element_size = elements ? field->size / elements : 0;
    if (!is_array && is_number_size(field->size)) {
        /* The format gives each argument of a system call as an unsigned register. */
        if (g_str_equal(field->type, "int") || g_str_equal(field->type, "pid_t")) {
            value.type = FIELD_SIGNED;
            value.size = MIN(value.size, sizeof(int));
        }
        add_value(tracepoint, field, -1, value);
        add_if_string(tracepoint, field);
    } else if (element_size > 1 && is_number_size(element_size) && elements <= ELEMENTS_MAX) {
        value.size = element_size;
        for (int i = 0; i < (int)elements; i++, value.place += element_size)
            add_value(tracepoint, field, i, value);
    } else if (field->size > 0) {
        value.type = FIELD_TEXT;
        value.in_hex = !holds_text(field);
        add_value(tracepoint, field, -1, value);
    }
}

static void add_field(struct tracepoint *tracepoint, const struct tep_format_field *field)
{
    bool is_dynamic = field->flags & TEP_FIELD_IS_DYNAMIC;
    /* BPF is given a system call's arguments alone, without the strings that newer kernels append. */
    if (field->offset <= 0 || field->size < 0 || (unsigned)field->offset + field->size > HIT_BYTES_MAX ||
        (is_dynamic && (tracepoint->layout.in_user_memory || field->size != sizeof(uint32_t))))
        return;
    tracepoint->layout.fixed_bytes = MAX(tracepoint->layout.fixed_bytes, field->offset + field->size);
    if (is_dynamic)
        add_dynamic(tracepoint, field);
    else
        add_in_place(tracepoint, field);
}

struct tracepoint *tracepoint_parse(const char *name, const char *format)
{
    /* How the kernel would print it is of no use here, and often beyond the library. */
    const char *printing = strstr(format, "print fmt:");
    g_autofree char *fields =
        g_strdup_printf("%.*sprint fmt: \"\"\n", printing ? (int)(printing - format) : 0, format);
    tep_set_loglevel(TEP_LOG_NONE);
    struct tep_handle *parser = tep_alloc();
    tep_set_long_size(parser, sizeof(long));
    struct tep_event *event = NULL;
    struct tracepoint *tracepoint = NULL;
    if (tep_parse_format(parser, &event, fields, strlen(fields), "any") == 0) {
        tracepoint = g_new(struct tracepoint, 1);
        *tracepoint =
            (struct tracepoint){.name = g_strdup(name),
                                .id = event->id,
                                .layout.in_user_memory = g_str_has_prefix(name, "syscalls:"),
                                .values = g_array_new(FALSE, FALSE, sizeof(struct tracepoint_value))};
        g_array_set_clear_func(tracepoint->values, clear_value);
        for (const struct tep_format_field *field = event->format.fields; field; field = field->next)
            add_field(tracepoint, field);
    }
    tep_free(parser);
    return tracepoint;
}

static gboolean has_name(const void *tracepoint, const void *name)
{
    return g_str_equal(((const struct tracepoint *)tracepoint)->name, name);
}

static bool add_one(GPtrArray *tracepoints, int tracefs, const char *name, bool is_named, GError **error)
{
    guint index = tracepoints->len;
    if (!g_ptr_array_find_with_equal_func(tracepoints, name, has_name, &index)) {
        if (tracepoints->len == TRACEPOINTS_MAX)
            return fail(error, "more than %d tracepoints match.\nName fewer.", TRACEPOINTS_MAX);
        g_autofree char *format = tracefs_read_format(tracefs, name);
        struct tracepoint *tracepoint = format ? tracepoint_parse(name, format) : NULL;
        if (!tracepoint && is_named)
            return fail(error, "the format of '%s' cannot be read.\nCount its hits with -E instead.", name);
        if (!tracepoint) {
            message_notice("'%s' is left out: its format cannot be read.", name);
            return true;
        }
        g_ptr_array_add(tracepoints, tracepoint);
    }
    ((struct tracepoint *)tracepoints->pdata[index])->is_named |= is_named;
    return true;
}

static bool fail_unmatched(const char *pattern, const GPtrArray *known, GError **error)
{
    g_autofree char *nearest = text_nearest(pattern, (const char *const *)known->pdata, known->len);
    for (guint i = 0; !strchr(pattern, ':') && i < known->len; i++) {
        g_auto(GStrv) parts = g_strsplit(known->pdata[i], ":", 2);
        if (!parts[0] || !parts[1])
            continue;
        if (g_ascii_strcasecmp(parts[0], pattern) == 0)
            return fail(error, "'%s' is a group of tracepoints.\nFor all of them, give '%s:*'.", pattern,
                        parts[0]);
        if (g_ascii_strcasecmp(parts[1], pattern) == 0)
            return fail(error, "'%s' lacks its group.\nDid you mean %s?", pattern, (char *)known->pdata[i]);
    }
    if (nearest)
        return fail(error, "this kernel has no tracepoint '%s'.\nDid you mean %s? See --list-tracepoints.",
                    pattern, nearest);
    return fail(error, "this kernel has no tracepoint '%s'.\nGive GROUP:EVENT; see --list-tracepoints.",
                pattern);
}

bool tracepoints_add(GPtrArray *tracepoints, const char *patterns, GError **error)
{
    AUTO_CLOSE int tracefs = tracefs_open(error);
    if (tracefs < 0)
        return false;
    g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);
    tracefs_add_names(tracefs, known);
    g_auto(GStrv) words = g_strsplit_set(patterns, ", \t\r\n", -1);
    bool any = false;
    for (char **word = words; *word; word++) {
        if (!**word)
            continue;
        const char *pattern = g_strdelimit(*word, "/", ':');
        bool matched = false;
        for (guint i = 0; i < known->len; i++) {
            if (fnmatch(pattern, known->pdata[i], FNM_CASEFOLD) != 0)
                continue;
            if (!add_one(tracepoints, tracefs, known->pdata[i], !strpbrk(pattern, "*?["), error))
                return false;
            any = matched = true;
        }
        if (!matched)
            return fail_unmatched(pattern, known, error);
    }
    return any || fail(error, "no tracepoint is named.\nSee --list-tracepoints.");
}

static uint64_t decode_number(const struct tracepoint_value *value, const uint8_t *data)
{
    uint64_t number = 0;
    memcpy(&number, data + value->place, value->size);
    uint64_t sign = UINT64_C(1) << (8 * value->size - 1);
    return value->type == FIELD_SIGNED ? zigzag_encode((number ^ sign) - sign) : number;
}

/* NULL when they are not there. */
static const uint8_t *find_bytes(const struct tracepoint_value *value, const struct hit_record *hit,
                                 size_t *size)
{
    size_t start = value->place;
    *size = value->size;
    if (value->storage == STORED_BEHIND_POINTER) {
        start = hit->data_bytes;
        for (size_t i = 0; i < value->place; i++)
            start += hit->string_bytes[i];
        *size = hit->string_bytes[value->place];
        return *size ? hit->bytes + start : NULL;
    }
    if (value->storage == STORED_DYNAMIC) {
        uint32_t word;
        memcpy(&word, hit->bytes + value->place, sizeof word);
        start = value->size + (word & UINT16_MAX);
        *size = word >> 16;
    }
    return start + *size <= hit->data_bytes ? hit->bytes + start : NULL;
}

static uint64_t decode_text(const struct tracepoint_value *value, const struct hit_record *hit,
                            GString *texts)
{
    size_t size = 0;
    const uint8_t *bytes = find_bytes(value, hit, &size);
    if (!bytes)
        return 0;
    size_t start = texts->len;
    if (value->in_hex) {
        for (size_t i = 0; i < MIN(size, HEX_BYTES_MAX); i++) {
            g_string_append_c(texts, "0123456789abcdef"[bytes[i] >> 4]);
            g_string_append_c(texts, "0123456789abcdef"[bytes[i] & 15]);
        }
    } else {
        g_string_append_len(texts, (const char *)bytes, (gssize)strnlen((const char *)bytes, size));
    }
    g_string_truncate(texts, ALL_TEXTS_MAX);
    return texts->len - start + 1;
}

void tracepoint_decode(const struct tracepoint *tracepoint, const struct hit_record *hit, uint64_t *numbers,
                       GString *texts)
{
    for (guint i = 0; i < tracepoint->values->len; i++) {
        const struct tracepoint_value *value = &g_array_index(tracepoint->values, struct tracepoint_value, i);
        numbers[i] =
            value->type == FIELD_TEXT ? decode_text(value, hit, texts) : decode_number(value, hit->bytes);
    }
}

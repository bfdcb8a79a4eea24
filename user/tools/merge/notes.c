#include "tools/merge/notes.h"

#include <inttypes.h>

#include "base/message.h"

#define PASSING_PREFIX "merged: "
#define ABSENT_FORMAT "there is no recording of %s."

enum {
    HOSTS_NAMED = 32,
    LINES_PRINTED = 40,
    /* All properties must fit the anchor file's one chunk. */
    NOTICES_BYTES = 64 << 10,
    VALUE_BYTES = 4 << 10,
    PROPERTIES_MAX = 32,
};

struct note_line {
    char *text;
    GString *hosts;
    char *last_host;
    unsigned host_count;
};

static void free_line(void *data)
{
    struct note_line *line = data;
    g_free(line->text);
    g_free(line->last_host);
    g_string_free(line->hosts, TRUE);
    g_free(line);
}

void notes_init(struct notes *notes)
{
    *notes = (struct notes){.properties = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                            .lines = g_ptr_array_new_with_free_func(free_line),
                            .lines_seen = g_hash_table_new(g_str_hash, g_str_equal)};
}

void notes_clear(struct notes *notes)
{
    g_hash_table_unref(notes->properties);
    g_hash_table_unref(notes->lines_seen);
    g_ptr_array_unref(notes->lines);
    g_free(notes->description);
}

void notes_add(struct notes *notes, const char *host, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdelimit(g_strdup_vprintf(format, arguments), "\n", ' ');
    va_end(arguments);
    struct note_line *line = g_hash_table_lookup(notes->lines_seen, text);
    if (!line) {
        line = g_new(struct note_line, 1);
        *line = (struct note_line){.text = g_steal_pointer(&text), .hosts = g_string_new(NULL)};
        g_ptr_array_add(notes->lines, line);
        g_hash_table_insert(notes->lines_seen, line->text, line);
    }
    if (!host || g_strcmp0(host, line->last_host) == 0)
        return;
    g_free(line->last_host);
    line->last_host = g_strdup(host);
    if (line->host_count++ < HOSTS_NAMED)
        g_string_append_printf(line->hosts, "%s%s", line->hosts->len ? ", " : "", host);
}

void notes_add_loss(struct notes *notes, const char *host, const char *text)
{
    guint known = notes->lines->len;
    notes_add(notes, host, "%s", text);
    if (notes->lines->len > known)
        g_ptr_array_insert(notes->lines, (int)notes->loss_count++,
                           g_ptr_array_steal_index(notes->lines, known));
}

void notes_add_passing(struct notes *notes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    notes_add(notes, NULL, PASSING_PREFIX "%s", text);
}

void notes_add_absent(struct notes *notes, const char *what)
{
    notes_add(notes, NULL, ABSENT_FORMAT, what);
}

void notes_host_is_present(struct notes *notes, const char *host)
{
    g_autofree char *node = g_strconcat("node ", host, NULL);
    g_autofree char *text = g_strdup_printf(ABSENT_FORMAT, node);
    struct note_line *line = g_hash_table_lookup(notes->lines_seen, text);
    if (line) {
        g_hash_table_remove(notes->lines_seen, text);
        g_ptr_array_remove(notes->lines, line);
    }
}

static void set_property(struct notes *notes, const char *name, char *value)
{
    g_hash_table_insert(notes->properties, g_strdup(name), value);
}

void notes_add_count(struct notes *notes, const char *property, uint64_t count)
{
    const char *known = g_hash_table_lookup(notes->properties, property);
    set_property(notes, property,
                 g_strdup_printf("%" PRIu64, count + (known ? g_ascii_strtoull(known, NULL, 10) : 0)));
}

void notes_add_lines(struct notes *notes, const char *host, const char *lines)
{
    g_auto(GStrv) split = g_strsplit(lines ? lines : "", "\n", -1);
    for (char **line = split; *line; line++)
        if (g_str_has_prefix(*line, MISSING_EVENTS))
            notes_add_loss(notes, host, *line);
        else if (**line && (host || !g_str_has_prefix(*line, PASSING_PREFIX)))
            notes_add(notes, host, "%s", *line);
}

static void combine_property(void *name, void *value, void *notes)
{
    static const char *const sums[] = {PROPERTY("LOST_RECORDS"),      PROPERTY("THROTTLED"),
                                       PROPERTY("DAMAGED_BYTES"),     PROPERTY("MPI_UNMATCHED"),
                                       PROPERTY("FOLDED_SAMPLES"),    PROPERTY("FOLDED_CALLS"),
                                       PROPERTY("ESTIMATED_SAMPLES"), NULL};
    GHashTable *properties = ((struct notes *)notes)->properties;
    const char *known = g_hash_table_lookup(properties, name);
    if (!g_str_has_prefix(name, PROPERTY("")) || strcmp(name, PROPERTY("NOTICES")) == 0 ||
        strlen(value) > VALUE_BYTES)
        return;
    if (known && g_strv_contains(sums, name))
        notes_add_count(notes, name, g_ascii_strtoull(value, NULL, 10));
    else if (!known ? g_hash_table_size(properties) < PROPERTIES_MAX
                    : g_ascii_strcasecmp(value, "false") == 0 ||
                          (strcmp(name, PROPERTY("OVERHEAD_PERCENT")) == 0 &&
                           g_ascii_strtod(value, NULL) > g_ascii_strtod(known, NULL)))
        set_property(notes, name, g_strdup(value));
}

void notes_take_from(struct notes *notes, const struct merge_source *source, const char *host)
{
    static const struct {
        const char *property;
        const char *text;
    } losses[] = {
        {PROPERTY("LOST_RECORDS"), "records were lost."},
        {PROPERTY("THROTTLED"), "the kernel throttled sampling, so sampled times are too low."},
        {PROPERTY("DAMAGED_BYTES"), "damaged bytes of the journal were skipped, so events are missing."},
    };
    g_hash_table_foreach(source->properties, combine_property, notes);
    notes->has_foreign_input |= !source_is_ours(source);
    if (!notes->description && source->description)
        notes->description = g_strndup(source->description, NOTICES_BYTES);
    const char *complete = g_hash_table_lookup(source->properties, PROPERTY("COMPLETE"));
    if (host && complete && g_ascii_strcasecmp(complete, "false") == 0)
        notes_add_loss(notes, host,
                       "the recording ends early: the recorder was killed or the disk filled up.");
    for (size_t i = 0; host && i < G_N_ELEMENTS(losses); i++) {
        const char *count = g_hash_table_lookup(source->properties, losses[i].property);
        if (count && strcmp(count, "0") != 0)
            notes_add_loss(notes, host, losses[i].text);
    }
    notes_add_lines(notes, host, g_hash_table_lookup(source->properties, PROPERTY("NOTICES")));
}

static char *spell(const struct note_line *line)
{
    if (line->host_count > HOSTS_NAMED)
        return g_strdup_printf("%s and %u more: %s", line->hosts->str, line->host_count - HOSTS_NAMED,
                               line->text);
    return g_strconcat(line->hosts->str, line->host_count ? ": " : "", line->text, NULL);
}

char *notes_text(const struct notes *notes)
{
    GString *notices = g_string_new(NULL);
    for (guint i = 0; i < notes->lines->len; i++) {
        g_autofree char *text = spell(notes->lines->pdata[i]);
        if (notices->len + strlen(text) > NOTICES_BYTES) {
            g_string_append_printf(notices, "%s%u more notices are left out.", i ? "\n" : "",
                                   notes->lines->len - i);
            break;
        }
        g_string_append_printf(notices, "%s%s", i ? "\n" : "", text);
    }
    return g_string_free(notices, FALSE);
}

static void write_property(void *name, void *value, void *archive)
{
    OTF2_Archive_SetProperty(archive, name, value, true);
}

void notes_write(const struct notes *notes, OTF2_Archive *archive)
{
    /* Readers hold an archive that has a format to rules which other tools do not keep. */
    if (notes->has_foreign_input)
        g_hash_table_remove(notes->properties, PROPERTY("FORMAT"));
    g_hash_table_foreach(notes->properties, write_property, archive);
    write_property(PROPERTY("CLOCK"), "realtime", archive);
    OTF2_Archive_SetDescription(archive, notes->description ? notes->description : "");
    g_autofree char *notices = notes_text(notes);
    if (notices[0])
        write_property(PROPERTY("NOTICES"), notices, archive);
}

void notes_print(const struct notes *notes)
{
    guint shown =
        message_verbosity() >= VERBOSITY_DETAIL ? notes->lines->len : MIN(notes->lines->len, LINES_PRINTED);
    for (guint i = 0; i < shown; i++) {
        g_autofree char *text = spell(notes->lines->pdata[i]);
        message_warning("%s", text + (g_str_has_prefix(text, PASSING_PREFIX) ? strlen(PASSING_PREFIX) : 0));
    }
    if (shown < notes->lines->len)
        message_warning("%u more notices are left out; report lists them.", notes->lines->len - shown);
}

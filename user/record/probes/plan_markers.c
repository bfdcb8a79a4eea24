/* The part of a plan that --usdt asks for, from the notes that <sys/sdt.h> leaves. */
#include <string.h>

#include "record/probes/instruction.h"
#include "record/probes/plan_check.h"
#include "record/probes/plan_parts.h"

#define NOTE_OWNER "stapsdt"

enum {
    NOTE_TYPE = 3,
    LONGEST_INSTRUCTION = 16,
};

struct marker_note {
    uint64_t address;
    uint64_t semaphore;
    char *title; /* PROVIDER:NAME */
    const char *arguments;
};

static void clear_note(void *note)
{
    g_free(((struct marker_note *)note)->title);
}

/* Three addresses and three strings. Prelinking moves the code and leaves the notes. */
static void add_note(GArray *notes, const char *bytes, size_t size, uint64_t base)
{
    uint64_t addresses[3];
    const char *texts[3];
    size_t at = sizeof addresses;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        if (at >= size || !memchr(bytes + at, '\0', size - at))
            return;
        texts[i] = bytes + at;
        at += strlen(texts[i]) + 1;
    }
    memcpy(addresses, bytes, sizeof addresses);
    uint64_t moved = base && addresses[1] ? base - addresses[1] : 0;
    struct marker_note note = {addresses[0] + moved, addresses[2] ? addresses[2] + moved : 0,
                               g_strconcat(texts[0], ":", texts[1], NULL), texts[2]};
    g_array_append_val(notes, note);
}

static GArray *read_notes(struct elf_sections *sections)
{
    GArray *notes = g_array_new(FALSE, FALSE, sizeof(struct marker_note));
    g_array_set_clear_func(notes, clear_note);
    struct elf_section section;
    uint64_t base = elf_sections_find(sections, ".stapsdt.base", &section) ? section.header.sh_addr : 0;
    Elf_Data *data =
        elf_sections_find(sections, ".note.stapsdt", &section) ? elf_sections_read(sections, &section) : NULL;
    GElf_Nhdr header;
    size_t name = 0;
    size_t body = 0;
    for (size_t at = 0; data && (at = gelf_getnote(data, at, &header, &name, &body));)
        if (header.n_type == NOTE_TYPE && header.n_namesz == sizeof NOTE_OWNER &&
            memcmp((const char *)data->d_buf + name, NOTE_OWNER, sizeof NOTE_OWNER) == 0)
            add_note(notes, (const char *)data->d_buf + body, header.n_descsz, base);
    return notes;
}

/* DTrace writes gc-start for gc__start. */
static bool matches(const struct probe_pattern *pattern, const struct marker_note *note)
{
    g_autoptr(GString) dashed = g_string_new(note->title);
    g_string_replace(dashed, "__", "-", 0);
    return pattern->kind == PATTERN_MARKER &&
           (pattern_matches(pattern, note->title) || pattern_matches(pattern, dashed->str));
}

static uint64_t find_variable(const void *symbols, const char *name)
{
    size_t address = GPOINTER_TO_SIZE(g_hash_table_lookup(((const struct symbol_list *)symbols)->data, name));
    return address == AMBIGUOUS_DATA ? 0 : address;
}

/* "SIZE@OPERAND": a negative size is signed, and "8f" a double. The oldest notes have no size. */
static bool parse_argument(const struct planning *planning, const struct marker_note *note, const char *text,
                           struct marker_operand *operand)
{
    const char *sign = strchr(text, '@');
    int64_t size = sign ? g_ascii_strtoll(text, NULL, 10) : WORD_BYTES;
    if (size < -WORD_BYTES || size > WORD_BYTES || size == 0 ||
        !operand_parse(sign ? sign + 1 : text, note->address, find_variable, &planning->symbols, operand))
        return false;
    operand->bytes = (uint8_t)ABS(size);
    operand->is_signed = size < 0 && sign[-1] != 'f';
    return true;
}

/* Arguments are parted by spaces, but "[sp, 8]" is one. */
static bool parse_arguments(const struct planning *planning, const struct marker_note *note,
                            struct marker_site *site)
{
    g_autoptr(GString) compact = g_string_new(note->arguments);
    g_string_replace(compact, ", ", ",", 0);
    g_auto(GStrv) words = g_strsplit(compact->str, " ", -1);
    bool understood = true;
    for (char **word = words; *word; word++)
        if (**word)
            understood &= site->count < MARKER_ARGUMENTS_MAX &&
                          parse_argument(planning, note, *word, &site->operands[site->count++]);
    return understood;
}

/* A marker is a nop. Anything else means that the note belongs to discarded code, or is damaged. */
static bool locate(const struct image *image, const struct marker_note *note, struct planned_marker *marker)
{
    uint8_t bytes[LONGEST_INSTRUCTION];
    size_t size = sizeof bytes;
    while (size && !image_read(image, note->address, bytes, size))
        size--;
    g_autoptr(GArray) instructions = instructions_decode(bytes, size, note->address);
    return instructions->len && g_array_index(instructions, struct instruction, 0).flow == FLOW_PADDING &&
           image_offset(image, note->address, PF_X, &marker->offset) &&
           (!note->semaphore || image_offset(image, note->semaphore, PF_W, &marker->semaphore)) &&
           plan_semaphore_is_valid(marker->semaphore, image->file_size);
}

static void add_name_once(GPtrArray *names, char *name)
{
    if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        g_ptr_array_add(names, name);
}

static void add_marker(struct planning *planning, const struct marker_note *note, GPtrArray *unreadable)
{
    struct probe_plan *plan = planning->plan;
    struct planned_marker marker = {0};
    if (!locate(&planning->image, note, &marker))
        return;
    if (!parse_arguments(planning, note, &marker.site))
        add_name_once(unreadable, note->title);
    guint index = plan->function_count;
    while (index < plan->names->len && strcmp(plan->names->pdata[index], note->title) != 0)
        index++;
    if (index == plan->names->len)
        g_ptr_array_add(plan->names, g_strdup(note->title));
    marker.site.function = index;
    g_array_append_val(plan->markers, marker);
}

static char *explain_no_match(const struct probe_pattern *pattern, const GArray *notes)
{
    if (!notes->len)
        return g_strdup("it has no USDT markers.\nProbe its functions with --uprobe.");
    g_autoptr(GPtrArray) titles = g_ptr_array_new();
    for (guint i = 0; i < MIN(notes->len, MARKER_SITES_MAX); i++)
        add_name_once(titles, g_array_index(notes, struct marker_note, i).title);
    g_autofree char *suggestion = pattern_suggest(pattern, titles);
    return g_strdup_printf("no marker matches.\n%sSee --list-probes 'usdt:%s:*'.", suggestion,
                           pattern->binary);
}

void plan_markers(struct planning *planning)
{
    const GPtrArray *patterns = planning->request->patterns;
    g_autoptr(GArray) notes = read_notes(&planning->image.sections);
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) unreadable = g_ptr_array_new();
    for (guint i = 0; i < patterns->len; i++) {
        const struct probe_pattern *pattern = patterns->pdata[i];
        guint count = 0;
        for (guint j = 0; j < notes->len; j++) {
            struct marker_note *note = &g_array_index(notes, struct marker_note, j);
            if (!matches(pattern, note))
                continue;
            count++;
            if (g_hash_table_add(taken, note) && g_hash_table_size(taken) <= PROBED_FUNCTIONS_MAX)
                add_marker(planning, note, unreadable);
        }
        if (pattern->kind == PATTERN_MARKER && !count)
            planning_fail(planning, i, explain_no_match(pattern, notes));
        if (count && g_hash_table_size(taken) > PROBED_FUNCTIONS_MAX)
            planning_fail(
                planning, i,
                g_strdup_printf(
                    "markers in %u places match, and the limit is %d in one binary.\nNarrow the glob.",
                    g_hash_table_size(taken), PROBED_FUNCTIONS_MAX));
    }
    g_autofree char *brief = names_in_brief(unreadable);
    if (unreadable->len)
        g_ptr_array_add(
            planning->plan->notices,
            g_strdup_printf(
                "%s in %s: an argument is kept where probes cannot read it, and is recorded as 0.", brief,
                planning->request->path));
}

void list_markers(struct planning *planning, const struct probe_pattern *pattern, GPtrArray *lines)
{
    g_autoptr(GArray) notes = read_notes(&planning->image.sections);
    for (guint i = 0; i < notes->len; i++) {
        const struct marker_note *note = &g_array_index(notes, struct marker_note, i);
        if (matches(pattern, note))
            g_ptr_array_add(lines, g_strdup_printf("usdt %s:%s", planning->request->path, note->title));
    }
}

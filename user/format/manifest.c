#include "format/manifest.h"

#include <string.h>
#include <sys/stat.h>

#include "base/kernel_files.h"
#include "base/node_list.h"
#include "base/text.h"
#include "base/units.h"

#define MANIFEST_BYTES_MAX MIB

/* What the parts read so far say. */
struct part_counts {
    unsigned size;
    char *node_list;
    GHashTable *nodes;
    GArray *ranks;
};

char *manifest_heading(const struct launcher_job *job)
{
    g_autofree char *node = text_printable(job->node);
    g_autofree char *nodes = text_printable(job->node_list ? job->node_list : "");
    return g_strdup_printf("job=%s\nranks=%u\nnodes=%s\nnode=%s\n", job->name, job->size, nodes, node);
}

char *manifest_rank_line(unsigned rank)
{
    return g_strdup_printf("rank=%u\n", rank);
}

/* NULL when it is no part. */
static GStrv read_lines(const char *part)
{
    g_autofree char *path = g_build_filename(part, MANIFEST_FILE, NULL);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || (uint64_t)status.st_size > MANIFEST_BYTES_MAX)
        return NULL;
    g_autofree char *text = kernel_file_read("%s", path);
    return text ? g_strsplit_set(text, "\r\n", -1) : NULL;
}

static const char *value_of(const char *line, const char *name)
{
    return g_str_has_prefix(line, name) && line[strlen(name)] == '=' ? line + strlen(name) + 1 : NULL;
}

static bool number_of(const char *line, const char *name, unsigned *number)
{
    const char *text = value_of(line, name);
    uint64_t value = 0;
    bool valid = text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT32, &value, NULL);
    *number = (unsigned)value;
    return valid;
}

bool manifest_lists_rank(const char *part, unsigned rank)
{
    g_auto(GStrv) lines = read_lines(part);
    unsigned listed = 0;
    for (char **line = lines; line && *line; line++)
        if (number_of(*line, "rank", &listed) && listed == rank)
            return true;
    return false;
}

GStrv job_list_parts(const char *folder)
{
    g_autoptr(GStrvBuilder) parts = g_strv_builder_new();
    g_auto(GStrv) names = kernel_folder_list("%s", folder);
    for (char **name = names; *name; name++) {
        g_autofree char *part = g_build_filename(folder, *name, NULL);
        g_auto(GStrv) lines = read_lines(part);
        if (lines)
            g_strv_builder_add(parts, part);
    }
    return g_strv_builder_end(parts);
}

static void count_part(struct part_counts *sums, const char *part)
{
    g_auto(GStrv) lines = read_lines(part);
    for (char **line = lines; line && *line; line++) {
        unsigned number = 0;
        if (number_of(*line, "ranks", &number))
            sums->size = MAX(sums->size, number);
        else if (number_of(*line, "rank", &number))
            g_array_append_val(sums->ranks, number);
        else if (value_of(*line, "node"))
            g_hash_table_add(sums->nodes, g_strdup(value_of(*line, "node")));
        else if (!sums->node_list)
            sums->node_list = g_strdup(value_of(*line, "nodes"));
    }
}

static void add_missing_nodes(const struct part_counts *sums, GStrvBuilder *missing)
{
    g_auto(GStrv) expected = sums->node_list ? node_list_expand(sums->node_list) : NULL;
    for (char **node = expected; node && *node; node++) {
        if (g_hash_table_contains(sums->nodes, *node))
            continue;
        g_autofree char *text = g_strconcat("node ", *node, NULL);
        g_strv_builder_add(missing, text);
    }
}

static int compare_ranks(const void *one, const void *other)
{
    unsigned first = *(const unsigned *)one;
    unsigned second = *(const unsigned *)other;
    return (first > second) - (first < second);
}

static void add_missing_ranks(const struct part_counts *sums, GStrvBuilder *missing)
{
    g_array_append_vals(sums->ranks, &sums->size, 1);
    g_array_sort(sums->ranks, compare_ranks);
    g_autoptr(GString) ranges = g_string_new(NULL);
    unsigned count = 0;
    for (unsigned i = 0, next = 0; next < sums->size; i++) {
        unsigned present = g_array_index(sums->ranks, unsigned, i);
        if (present > next) {
            g_string_append_printf(ranges, "%s%u", count ? ", " : "", next);
            if (present - next > 1)
                g_string_append_printf(ranges, "-%u", present - 1);
            count += present - next;
        }
        next = present + 1;
    }
    if (count)
        g_strv_builder_add(missing, g_string_prepend(ranges, count == 1 ? "rank " : "ranks ")->str);
}

GStrv job_find_missing(char *const *parts)
{
    g_autoptr(GHashTable) nodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) ranks = g_array_new(FALSE, FALSE, sizeof(unsigned));
    struct part_counts sums = {.nodes = nodes, .ranks = ranks};
    for (char *const *part = parts; *part; part++)
        count_part(&sums, *part);
    g_autoptr(GStrvBuilder) missing = g_strv_builder_new();
    add_missing_nodes(&sums, missing);
    add_missing_ranks(&sums, missing);
    g_free(sums.node_list);
    return g_strv_builder_end(missing);
}

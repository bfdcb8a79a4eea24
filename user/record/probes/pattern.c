#include "record/probes/pattern.h"

#include <fnmatch.h>
#include <string.h>

#include "base/message.h"
#include "base/text.h"
#include "record/probes/family.h"
#include "symbols/elf/symbols.h"

enum {
    SUGGESTIONS_MAX = 3
};

static const struct {
    const char *option;
    const char *form;
} kinds[] = {
    [PATTERN_FUNCTION] = {"--uprobe", "BINARY:GLOB, such as ./app:'solve*' or libc:malloc"},
    [PATTERN_MARKER] = {"--usdt", "BINARY:PROVIDER:NAME, such as python3:python:gc__start"},
    [PATTERN_KERNEL] = {"--kprobe", "GLOB or MODULE:GLOB, such as vfs_read or nfs:'nfs_file_*'"},
};

static void copy_without_spaces(char copy[SYMBOL_NAME_MAX + 1], const char *text)
{
    size_t length = 0;
    for (; *text && length < SYMBOL_NAME_MAX; text++)
        if (!g_ascii_isspace(*text))
            copy[length++] = *text;
    copy[length] = '\0';
}

/* The colons of "space::name" separate no binary. */
static const char *find_separator(const char *text)
{
    const char *colon = strchr(text, ':');
    return colon && colon[1] != ':' ? colon : NULL;
}

const char *pattern_skip_kind(enum pattern_kind kind, const char *text)
{
    const char *word = kinds[kind].option + strlen("--");
    size_t length = strlen(word);
    while (g_ascii_isspace(*text))
        text++;
    bool has_word =
        g_ascii_strncasecmp(text, word, length) == 0 && (text[length] == ':' || text[length] == ' ');
    return has_word ? text + length + 1 : NULL;
}

struct probe_pattern *pattern_parse(enum pattern_kind kind, const char *text, GError **error)
{
    /* A binary may itself be called "uprobe". */
    const char *rest = pattern_skip_kind(kind, text);
    if (rest && (kind == PATTERN_KERNEL || find_separator(rest)))
        text = rest;
    const char *colon = find_separator(text);
    char glob[SYMBOL_NAME_MAX + 1];
    copy_without_spaces(glob, colon ? colon + 1 : text);
    g_autofree char *binary = colon ? g_strstrip(g_strndup(text, (size_t)(colon - text))) : NULL;
    if (!glob[0] || (binary ? !binary[0] : kind != PATTERN_KERNEL)) {
        fail(error, "'%s' is incomplete.\nGive %s.", text, kinds[kind].form);
        return NULL;
    }
    struct probe_pattern *pattern = g_new(struct probe_pattern, 1);
    *pattern = (struct probe_pattern){
        .kind = kind,
        .text = g_strstrip(g_strdup(text)),
        .binary = g_steal_pointer(&binary),
        .glob = g_strconcat(kind == PATTERN_MARKER && !strchr(glob, ':') ? "*:" : "", glob, NULL),
    };
    return pattern;
}

void pattern_free(void *pointer)
{
    struct probe_pattern *pattern = pointer;
    g_free(pattern->text);
    g_free(pattern->binary);
    g_free(pattern->glob);
    g_free(pattern);
}

const struct probe_family *pattern_family(const struct probe_pattern *pattern)
{
    return pattern->kind > PATTERN_OF_FAMILY ? probe_family_at(pattern->kind - PATTERN_OF_FAMILY) : NULL;
}

const char *pattern_option(const struct probe_pattern *pattern)
{
    return pattern_family(pattern) ? pattern_family(pattern)->option : kinds[pattern->kind].option;
}

bool pattern_has_provider(const struct probe_pattern *pattern)
{
    return find_separator(pattern->glob) && !strstr(pattern->glob, "[abi:");
}

bool pattern_matches(const struct probe_pattern *pattern, const char *name)
{
    char compact[SYMBOL_NAME_MAX + 1];
    copy_without_spaces(compact, name);
    return strcmp(pattern->glob, compact) == 0 || fnmatch(pattern->glob, compact, 0) == 0;
}

bool patterns_spell_out(const GPtrArray *patterns, const char *name)
{
    bool any_wildcard = false;
    for (guint i = 0; i < patterns->len; i++) {
        const struct probe_pattern *pattern = patterns->pdata[i];
        bool has_wildcard = strpbrk(pattern->glob, "*?[") && strcmp(pattern->glob, name) != 0;
        if (!has_wildcard && pattern_matches(pattern, name))
            return true;
        any_wildcard |= has_wildcard;
    }
    /* A function may have been selected by another of its names. */
    return !any_wildcard;
}

/* What follows the name may only be a version: ".so.6", "-2.31.so", ".11". */
static bool begins_with_name(const char *file, const char *name)
{
    if (!g_str_has_prefix(file, name))
        return false;
    const char *rest = file + strlen(name);
    return !rest[0] || g_str_has_prefix(rest, ".so") || g_str_has_prefix(rest, ".cpython-") ||
           ((rest[0] == '.' || rest[0] == '-') && g_ascii_isdigit(rest[1]));
}

bool pattern_names_file(const struct probe_pattern *pattern, const char *path)
{
    if (pattern_family(pattern))
        return pattern_family(pattern)->names_file(path);
    if (strchr(pattern->binary, '/'))
        return strcmp(pattern->binary, path) == 0;
    const char *slash = strrchr(path, '/');
    const char *file = slash ? slash + 1 : path;
    return begins_with_name(file, pattern->binary) ||
           (g_str_has_prefix(file, "lib") && begins_with_name(file + strlen("lib"), pattern->binary));
}

/* Such as the function in its namespace. */
static char *names_that_contain(const char *word, const GPtrArray *names)
{
    GString *found = g_string_new(NULL);
    for (guint i = 0, count = 0; word[0] && i < names->len && count < SUGGESTIONS_MAX; i++)
        if (strcasestr(names->pdata[i], word))
            g_string_append_printf(found, "%s%s", count++ ? ", " : "", (const char *)names->pdata[i]);
    return g_string_free(found, found->len == 0);
}

char *pattern_suggest(const struct probe_pattern *pattern, const GPtrArray *names)
{
    g_auto(GStrv) pieces = g_strsplit_set(pattern->glob, "*?", -1);
    g_autofree char *word = g_strjoinv("", pieces);
    g_autofree char *nearest = text_nearest(word, (const char *const *)names->pdata, names->len);
    if (!nearest)
        nearest = names_that_contain(word, names);
    return nearest ? g_strdup_printf("Did you mean %s? ", nearest) : g_strdup("");
}

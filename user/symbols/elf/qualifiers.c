#include "symbols/elf/qualifiers.h"

#include <string.h>

/* The end of `path` with one component more than it has in common with `other`. */
static const char *distinct_end(const char *path, const char *other)
{
    const char *at = path + strlen(path);
    for (const char *its = other + strlen(other); at > path && its > other && at[-1] == its[-1]; its--)
        at--;
    while (at > path && at[-1] != '/')
        at--;
    return at + (at == path && *at == '/');
}

char *qualifier_choose(const struct namesake *all, size_t count, size_t own)
{
    const struct namesake *self = &all[own];
    const char *slash = strrchr(self->file, '/');
    const char *file = slash ? slash + 1 : self->file;
    bool shares_host = false;
    bool shares_file = false;
    size_t number = 1;
    for (size_t i = 0; i < count; i++) {
        if (i == own || strcmp(all[i].host, self->host) != 0)
            continue;
        shares_host = true;
        if (strcmp(all[i].file, self->file) == 0) {
            shares_file = true;
            number += all[i].order < self->order;
        } else {
            const char *end = distinct_end(self->file, all[i].file);
            file = MIN(file, end);
        }
    }
    GString *text = g_string_new(NULL);
    if (self->host[0])
        g_string_printf(text, "in %s", self->host);
    if (file[0] && (shares_host || !self->host[0]))
        g_string_append_printf(text, "%s%s", text->len ? ", " : "", file);
    if (shares_file || !text->len)
        g_string_append_printf(text, "%s#%zu", text->len ? " " : "", number);
    return g_string_free(text, FALSE);
}

char *qualified_name(const char *name, const char *qualifier)
{
    return qualifier && qualifier[0] ? g_strdup_printf("%s (%s)", name, qualifier) : g_strdup(name);
}

/* No space stands before the parameters of a C++ function. */
size_t unqualified_length(const char *name)
{
    size_t length = strlen(name);
    if (!length || name[length - 1] != ')')
        return length;
    int depth = 0;
    for (size_t at = length - 1; at > 1; at--) {
        depth += (name[at] == ')') - (name[at] == '(');
        if (depth == 0)
            return name[at - 1] == ' ' ? at - 1 : length;
    }
    return length;
}

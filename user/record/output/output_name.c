#include "record/output/output_name.h"

#include <string.h>

/* The field that begins at `at`, without braces and spaces, and where it ends. NULL when none does. */
static char *field_at(const char *at, const char **end)
{
    *end = *at == '{' ? strchr(at, '}') : NULL;
    return *end ? g_strstrip(g_strndup(at + 1, (size_t)(*end - at - 1))) : NULL;
}

static const char *variable_of(char *field)
{
    return g_ascii_strncasecmp(field, "ENV=", strlen("ENV=")) == 0 ? g_strchug(field + strlen("ENV=")) : NULL;
}

static bool append_field(GString *name, char *field, const char *date, GError **error)
{
    const char *variable = variable_of(field);
    if (g_ascii_strcasecmp(field, "DATE") == 0) {
        g_string_append(name, date);
    } else if (g_ascii_strcasecmp(field, "HOSTNAME") == 0) {
        g_string_append(name, g_get_host_name());
    } else if (variable) {
        if (!g_getenv(variable))
            return fail(error,
                        "cannot name the output: the variable %s is not set.\nSet it; through sudo, also "
                        "pass --preserve-env=%s.",
                        variable, variable);
        g_string_append(name, g_getenv(variable));
    } else {
        return fail(error,
                    "cannot name the output: {%s} is not known.\nUse {DATE}, {HOSTNAME} or {ENV=NAME}.",
                    field);
    }
    return true;
}

char *output_name_expand_undated(const char *pattern, const char *date, GError **error)
{
    g_autoptr(GString) name = g_string_new(NULL);
    for (const char *at = pattern; *at; at++) {
        const char *end = NULL;
        g_autofree char *field = field_at(at, &end);
        if (!field) {
            g_string_append_c(name, *at);
            continue;
        }
        if (!append_field(name, field, date, error))
            return NULL;
        at = end;
    }
    while (name->len > 1 && name->str[name->len - 1] == '/')
        g_string_truncate(name, name->len - 1);
    if (name->len == 0) {
        fail(error, "cannot name the output: '%s' comes out empty.\nGive -o the name of a new folder.",
             pattern);
        return NULL;
    }
    return g_strdup(name->str);
}

char *output_name_expand(const char *pattern, GError **error)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *date = g_date_time_format(now, "%Y-%m-%dT%H-%M-%S");
    return output_name_expand_undated(pattern, date, error);
}

struct output_fields output_name_fields(const char *pattern, bool (*is_chosen)(const char *variable))
{
    struct output_fields fields = {0};
    for (const char *at = pattern, *end = NULL; *at; at++) {
        g_autofree char *field = field_at(at, &end);
        const char *variable = field ? variable_of(field) : NULL;
        fields.has_host |= field && g_ascii_strcasecmp(field, "HOSTNAME") == 0;
        fields.has_chosen_variable |= variable && is_chosen(variable);
    }
    return fields;
}

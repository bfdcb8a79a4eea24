#include "capture/output_name.h"

#include <string.h>

#include "base/message.h"

static bool append_field(GString *name, char *field, GError **error)
{
    g_strstrip(field);
    if (g_ascii_strcasecmp(field, "DATE") == 0) {
        g_autoptr(GDateTime) now = g_date_time_new_now_local();
        g_autofree char *date = g_date_time_format(now, "%Y-%m-%dT%H-%M-%S");
        g_string_append(name, date);
    } else if (g_ascii_strcasecmp(field, "HOSTNAME") == 0) {
        g_string_append(name, g_get_host_name());
    } else if (g_ascii_strncasecmp(field, "ENV=", strlen("ENV=")) == 0) {
        const char *variable = g_strchug(field + strlen("ENV="));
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

char *output_name_expand(const char *pattern, GError **error)
{
    g_autoptr(GString) name = g_string_new(NULL);
    for (const char *at = pattern; *at; at++) {
        const char *end = *at == '{' ? strchr(at, '}') : NULL;
        if (!end) {
            g_string_append_c(name, *at);
            continue;
        }
        g_autofree char *field = g_strndup(at + 1, (size_t)(end - at - 1));
        if (!append_field(name, field, error))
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

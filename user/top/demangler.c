#include "top/demangler.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/units.h"
#include "capture/privileges.h"
#include "stacks/demangle.h"
#include "stacks/isolation.h"
#include "stacks/qualifiers.h"

enum {
    KNOWN_MOST = 4096
};

static const struct isolation_limits limits = {.milliseconds = 5000, .memory_bytes = 256 * MIB};

/* Both ways, names stand one after the other, each with its NUL. */
static GBytes *demangle_input(G_GNUC_UNUSED void *unused)
{
    g_autofree char *input = NULL;
    gsize size = 0;
    g_file_get_contents("/proc/self/fd/0", &input, &size, NULL);
    GString *output = g_string_new(NULL);
    for (gsize at = 0; at < size; at += strlen(input + at) + 1) {
        g_autofree char *mangled = g_strndup(input + at, unqualified_length(input + at));
        g_autofree char *name = demangle(mangled, NULL);
        const char *qualifier = input + at + strlen(mangled);
        g_string_append_len(g_string_append(output, name), qualifier, (gssize)strlen(qualifier) + 1);
    }
    return g_string_free_to_bytes(output);
}

void demangler_serve(void)
{
    privileges_drop();
    isolation_serve(demangle_input, NULL, &limits, STDOUT_FILENO);
}

static bool may_be_mangled(const char *name)
{
    return g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R") || g_str_has_prefix(name, "_Q") ||
           strstr(name, "_MOD_");
}

static void learn(GHashTable *known, const GString *names)
{
    AUTO_CLOSE int input = memfd_create("names", MFD_CLOEXEC);
    g_autoptr(GBytes) answer =
        io_write_at(input, names->str, names->len, 0)
            ? isolation_spawn((char *[]){PROGRAM_NAME, "top", "--" DEMANGLER_OPTION, NULL}, input, &limits,
                              NULL)
            : NULL;
    gsize left = 0;
    const char *plain = answer ? g_bytes_get_data(answer, &left) : NULL;
    for (const char *name = names->str; name < names->str + names->len; name += strlen(name) + 1) {
        const char *end = left ? memchr(plain, '\0', left) : NULL;
        g_hash_table_insert(known, g_strdup(name), g_strdup(end ? plain : name));
        left = end ? left - (gsize)(end + 1 - plain) : 0;
        plain = end ? end + 1 : NULL;
    }
}

void demangle_all(GPtrArray *names)
{
    static GHashTable *known;
    if (!known)
        known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (g_hash_table_size(known) > KNOWN_MOST)
        g_hash_table_remove_all(known);
    g_autoptr(GString) new_names = g_string_new(NULL);
    for (guint i = 0; i < names->len; i++)
        if (may_be_mangled(names->pdata[i]) && !g_hash_table_contains(known, names->pdata[i]))
            g_string_append_len(new_names, names->pdata[i], (gssize)strlen(names->pdata[i]) + 1);
    if (new_names->len)
        learn(known, new_names);
    for (guint i = 0; i < names->len; i++) {
        const char *plain = g_hash_table_lookup(known, names->pdata[i]);
        if (plain) {
            g_free(names->pdata[i]);
            names->pdata[i] = g_strdup(plain);
        }
    }
}

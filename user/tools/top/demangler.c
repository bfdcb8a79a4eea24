#include "tools/top/demangler.h"

#include <string.h>

#include "base/units.h"
#include "sandbox/sandbox.h"
#include "symbols/elf/demangle.h"
#include "symbols/elf/qualifiers.h"

/* The names come from all users at once, so their worker must be given no file. */
#define ALL_AUTHORS (UINT64_MAX - 1)

enum {
    KNOWN_MOST = 4096,
    NAME_BYTES_MOST = 3 * SYMBOL_NAME_MAX, /* with its qualifier */
};

static const struct sandbox_limits limits = {.milliseconds = 5000, .memory_bytes = 256 * MIB};

/* Both ways, names stand one after the other, each with its NUL. */
static GBytes *demangle_input(GBytes *request, G_GNUC_UNUSED const int *files)
{
    gsize size = 0;
    const char *input = g_bytes_get_data(request, &size);
    GString *output = g_string_new(NULL);
    for (gsize at = 0; at < size; at += strlen(input + at) + 1) {
        g_autofree char *mangled = g_strndup(input + at, unqualified_length(input + at));
        g_autofree char *name = demangle(mangled, NULL);
        const char *qualifier = input + at + strlen(mangled);
        g_string_append_len(g_string_append(output, name), qualifier, (gssize)strlen(qualifier) + 1);
    }
    return g_string_free_to_bytes(output);
}

SANDBOX_JOB(demangling_job, demangle_input);

static bool may_be_mangled(const char *name)
{
    return g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R") || g_str_has_prefix(name, "_Q") ||
           strstr(name, "_MOD_");
}

static void learn(GHashTable *known, const GString *names)
{
    g_autoptr(GBytes) answer = sandbox_run(&(struct sandbox_call){&demangling_job, names->str, names->len,
                                                                  .limits = limits, .author = ALL_AUTHORS},
                                           NULL);
    gsize left = 0;
    const char *plain = answer ? g_bytes_get_data(answer, &left) : NULL;
    for (const char *name = names->str; name < names->str + names->len; name += strlen(name) + 1) {
        const char *end = left ? memchr(plain, '\0', MIN(left, NAME_BYTES_MOST)) : NULL;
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

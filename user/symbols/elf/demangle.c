#include "symbols/elf/demangle.h"

#include <glib.h>
#include <setjmp.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares its own */
#include <libiberty/demangle.h>

#define ELLIPSIS "..."
#define DIGITS "0123456789"
#define FORTRAN_LETTERS "abcdefghijklmnopqrstuvwxyz_" DIGITS

typedef int (*demangler)(const char *name, int options, demangle_callbackref append, void *context);

struct demangled_text {
    GString *text;
    jmp_buf full;
};

static bool is_number(const char *text)
{
    return text[0] && !text[strspn(text, DIGITS)];
}

static bool is_clone_word(const char *word)
{
    static const char *const words[] = {"cold",       "part", "isra",   "constprop",   "lto_priv",
                                        "localalias", "llvm", "__uniq", "specialized", NULL};
    return g_strv_contains(words, word);
}

static char *without_clone_suffixes(const char *name)
{
    g_auto(GStrv) parts = g_strsplit(name, ".", -1);
    GString *base = g_string_new(parts[0]);
    bool keeps_number = false;
    for (size_t i = 1; parts[i]; i++) {
        /* A number belongs to the word before it. Right after the name, it marks a nested function. */
        bool keeps = is_number(parts[i]) ? keeps_number : !is_clone_word(parts[i]);
        keeps |= !parts[i - 1][0]; /* Rust writes ".." for "::" */
        if (keeps)
            g_string_append_printf(base, ".%s", parts[i]);
        keeps_number = keeps;
    }
    return g_string_free(base, FALSE);
}

char *demangle_base_name(const char *name, struct symbol_table *neighbours)
{
    if (g_str_has_prefix(name, "__GI_") && name[strlen("__GI_")])
        name += strlen("__GI_");
    if (name[0] == '.' || !strchr(name, '.'))
        return g_strdup(name);
    /* In Go, main.cold is a function of its own. */
    if (neighbours && !g_str_has_prefix(name, "_Z") && symbol_table_has_name(neighbours, "runtime.main"))
        return g_strndup(name, strlen(name) - (g_str_has_suffix(name, ".abi0") ? strlen(".abi0") : 0));
    return without_clone_suffixes(name);
}

/* Back references let a short name expand exponentially, and libiberty has no other way to be stopped. */
static void append_bounded(const char *piece, size_t length, void *context)
{
    struct demangled_text *output = context;
    size_t room = SYMBOL_NAME_MAX - output->text->len;
    g_string_append_len(output->text, piece, (gssize)MIN(length, room));
    if (length > room)
        longjmp(output->full, 1);
}

static bool run_demangler(demangler run, const char *name, int options, GString *text)
{
    struct demangled_text output = {.text = g_string_truncate(text, 0)};
    if (setjmp(output.full)) {
        /* Instances of a template may differ only in what was cut. */
        g_autofree char *end = g_strdup_printf("~%08x" ELLIPSIS, g_str_hash(name));
        g_string_overwrite(text, text->len - strlen(end), end);
        return true;
    }
    return run(name, options, append_bounded, &output) && text->len > 0;
}

static bool demangle_compiled(const char *name, GString *text)
{
    /* libiberty's own limit refuses names over 1,024 characters, which templates reach. */
    int options = DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT;
    /* Rust comes first, since its older names are also valid C++. */
    if (run_demangler(rust_demangle_callback, name, DMGL_NO_OPTS, text))
        return true;
    /* Without parameters, a name that was cut may still be understood. */
    return g_str_has_prefix(name, "_Z") &&
           (run_demangler(cplus_demangle_v3_callback, name, options | DMGL_PARAMS, text) ||
            (strlen(name) == SYMBOL_NAME_MAX &&
             run_demangler(cplus_demangle_v3_callback, name, options, text)));
}

/* __MODULE_MOD_PROCEDURE, where gfortran writes only the separator in upper case. */
static bool demangle_gfortran(const char *name, GString *text)
{
    const char *separator = strstr(name, "_MOD_");
    if (!separator || !g_str_has_prefix(name, "__") || !g_ascii_islower(name[2]))
        return false;
    const char *module = name + 2;
    const char *procedure = separator + strlen("_MOD_");
    if (module + strspn(module, FORTRAN_LETTERS ".") != separator + 1 || !procedure[0])
        return false;
    g_string_printf(text, "%.*s::%s", (int)(separator - module), module, procedure);
    return true;
}

/* MODULE_mp_PROCEDURE_ could be any procedure's name, but Intel's compilers also define "MODULE._". */
static bool demangle_intel_fortran(const char *name, struct symbol_table *neighbours, GString *text)
{
    if (!neighbours || !g_str_has_suffix(name, "_"))
        return false;
    for (const char *separator = strstr(name, "_mp_"); separator; separator = strstr(separator + 1, "_mp_")) {
        const char *procedure = separator + strlen("_mp_");
        g_string_printf(text, "%.*s._", (int)(separator - name), name);
        if (strlen(procedure) > 1 && symbol_table_has_name(neighbours, text->str)) {
            g_string_printf(text, "%.*s::%.*s", (int)(separator - name), name, (int)strlen(procedure) - 1,
                            procedure);
            return true;
        }
    }
    return false;
}

char *demangle(const char *name, struct symbol_table *neighbours)
{
    const char *suffix = g_str_has_suffix(name, "@plt") ? "@plt" : "";
    g_autofree char *bare = g_strndup(name, MIN(strlen(name) - strlen(suffix), SYMBOL_NAME_MAX));
    GString *text = g_string_new(NULL);
    if (!demangle_compiled(bare, text) && !demangle_gfortran(bare, text) &&
        !demangle_intel_fortran(bare, neighbours, text))
        g_string_assign(text, bare);
    return g_string_free(g_string_append(text, suffix), FALSE);
}

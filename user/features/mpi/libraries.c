#include "features/mpi/libraries.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/kernel_files.h"
#include "base/message.h"
#include "features/mpi/config.h"
#include "features/mpi/recognition.h"
#include "record/probes/binary_access.h"
#include "record/probes/libraries.h"

enum {
    WORDS_EXAMINED_MAX = 64
};

/* Open MPI and most of MPICH's relatives; MPICH; then Cray's, IBM's and MVAPICH's own names; MPI 5's. */
static const char *const names[] = {"libmpi",       "libmpich",      "libmpi_cray", "libmpi_gnu",
                                    "libmpi_intel", "libmpi_nvidia", "libmpi_aocc", "libmpi_amd",
                                    "libmpi_ibm",   "libmvapich",    "libmpi_abi"};

bool mpi_is_library_name(const char *path)
{
    const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *rest = g_str_has_prefix(file, names[i]) ? file + strlen(names[i]) : "";
        /* Cray adds the compiler's version. */
        if (rest[0] == '_' && g_ascii_isdigit(rest[1]))
            rest += strspn(rest, "_" G_CSET_DIGITS);
        if (g_str_has_prefix(rest, ".so"))
            return true;
    }
    return false;
}

static void add(GPtrArray *paths, const char *path)
{
    g_autofree char *real = binary_access_resolve(path);
    if (real && !g_ptr_array_find_with_equal_func(paths, real, g_str_equal, NULL))
        g_ptr_array_add(paths, g_steal_pointer(&real));
}

static void add_linked(GPtrArray *paths, const char *program)
{
    struct linkage linkage;
    linkage_read(&linkage, program);
    for (guint i = 0; i < linkage.paths->len; i++) {
        const char *path = linkage.paths->pdata[i];
        if (mpi_is_library_name(path) || ((i == 0 || strstr(path, "mpi")) && mpi_is_implemented_in(path)))
            add(paths, path);
    }
    linkage_clear(&linkage);
}

static void add_installed(GPtrArray *paths, const char *prefix, bool reads_them)
{
    static const char *const folders[] = {".", "lib", "lib64", "lib/release"};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_auto(GStrv) files = kernel_folder_list("%s/%s", prefix, folders[i]);
        for (char **file = files; *file; file++) {
            g_autofree char *path = g_build_filename(prefix, folders[i], *file, NULL);
            if (mpi_is_library_name(*file) && (!reads_them || mpi_is_implemented_in(path)))
                add(paths, path);
        }
    }
}

static void add_by_name(GPtrArray *paths, const char *name, bool reads_them)
{
    struct probe_pattern pattern = {.binary = (char *)name};
    g_autoptr(GPtrArray) found =
        reads_them ? libraries_find(&pattern, NULL) : libraries_find_unread(&pattern);
    for (guint i = 0; i < found->len; i++)
        add(paths, found->pdata[i]);
}

/* The files that a value of --mpi-library leads to. */
static GPtrArray *find_named(const char *name, bool reads_them)
{
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    AUTO_CLOSE int file = binary_access_open(name);
    if (file >= 0)
        add(found, name);
    else if (g_file_test(name, G_FILE_TEST_IS_DIR))
        add_installed(found, name, reads_them);
    else if (name[0] && !strchr(name, '/'))
        add_by_name(found, name, reads_them);
    return found;
}

bool mpi_libraries_add_named(GPtrArray *named, const char *text, GError **error)
{
    g_autofree char *name = g_strstrip(g_strdup(text));
    g_autoptr(GPtrArray) found = find_named(name, false);
    if (!found->len)
        return fail(error, "cannot find '%s': %s.\nGive the path that ldd shows for your program.", name,
                    g_file_test(name, G_FILE_TEST_IS_DIR) ? "the folder has no MPI library"
                    : access(name, R_OK) == 0             ? "it is no regular file"
                                                          : g_strerror(errno));
    g_ptr_array_add(named, g_steal_pointer(&name));
    return true;
}

static void add_named(GPtrArray *paths, const char *name)
{
    g_autoptr(GPtrArray) fitting = find_named(name, true);
    /* Planning will say what is wrong with the others. */
    g_autoptr(GPtrArray) found = fitting->len ? g_ptr_array_ref(fitting) : find_named(name, false);
    /* A program stands for the library that it is linked with. */
    g_autoptr(GPtrArray) linked = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < found->len; i++) {
        g_ptr_array_set_size(linked, 0);
        add_linked(linked, found->pdata[i]);
        add(paths, linked->len ? linked->pdata[0] : found->pdata[i]);
    }
}

/* A launcher takes a program from its own folder too, and a shell's command line has many words in one. */
static void add_from_command(GPtrArray *paths, char **command)
{
    g_autofree char *line = g_strjoinv("\n", command);
    g_auto(GStrv) pieces = g_strsplit_set(line, " \t\n;&|()'\"", WORDS_EXAMINED_MAX);
    char **lists[] = {command, pieces};
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        for (char **word = lists[list]; *word && word < lists[list] + WORDS_EXAMINED_MAX; word++) {
            if (!**word || **word == '-' || !g_hash_table_add(seen, *word))
                continue;
            g_autofree char *here = g_strconcat("./", *word, NULL);
            add_linked(paths, *word);
            if (!strchr(*word, '/'))
                add_linked(paths, here);
        }
    }
}

static void add_beside(GPtrArray *paths, const char *launcher)
{
    g_autofree char *program = g_find_program_in_path(launcher);
    g_autofree char *real = program ? realpath(program, NULL) : NULL;
    g_autofree char *folder = real ? g_path_get_dirname(real) : NULL;
    g_autofree char *prefix = real ? g_path_get_dirname(folder) : NULL;
    if (prefix)
        add_installed(paths, prefix, true);
}

/* Those that --mpi-library or the command leads to. */
static GPtrArray *find_given(const struct record_config *config)
{
    const GPtrArray *named = mpi_config(config)->libraries;
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; named && i < named->len; i++)
        add_named(paths, named->pdata[i]);
    if (!named && config->command)
        add_from_command(paths, config->command);
    return paths;
}

bool mpi_libraries_are_static(const struct record_config *config)
{
    g_autoptr(GPtrArray) paths = find_given(config);
    for (guint i = 0; i < paths->len; i++)
        if (!strstr(paths->pdata[i], ".so"))
            return true;
    return false;
}

GPtrArray *mpi_libraries_find(const struct record_config *config)
{
    GPtrArray *paths = find_given(config);
    if (paths->len || config->pids->len || mpi_config(config)->libraries)
        return paths;
    add_beside(paths, config->command ? config->command[0] : "mpiexec");
    add_by_name(paths, names[0], true);
    add_by_name(paths, names[1], true);
    return paths;
}

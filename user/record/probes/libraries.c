#include "record/probes/libraries.h"

#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/kernel_files.h"
#include "record/probes/binary_access.h"
#include "record/probes/dynamic_info.h"

#define CACHE_PATH "/etc/ld.so.cache"
#define CACHE_MAGIC "glibc-ld.so.cache1.1"

enum {
    LINKED_NAMES_MAX = 512
};

struct cache_header {
    char magic[sizeof CACHE_MAGIC - 1];
    uint32_t count;
    uint32_t unused[6];
};

struct cache_entry {
    uint32_t flags;
    uint32_t name;
    uint32_t path; /* from the header */
    uint32_t unused[3];
};

/* In the dynamic linker's order of preference. Only root writes this file, which our own start relied on. */
static GPtrArray *read_cache(void)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *bytes = NULL;
    size_t size = 0;
    const char *start = g_file_get_contents(CACHE_PATH, &bytes, &size, NULL)
                            ? memmem(bytes, size, CACHE_MAGIC, strlen(CACHE_MAGIC))
                            : NULL;
    size = start ? size - (size_t)(start - bytes) : 0;
    struct cache_header header = {0};
    if (size >= sizeof header)
        memcpy(&header, start, sizeof header);
    struct cache_entry entry;
    for (size_t i = 0; i < header.count && sizeof header + (i + 1) * sizeof entry <= size; i++) {
        memcpy(&entry, start + sizeof header + i * sizeof entry, sizeof entry);
        if (entry.path < size)
            g_ptr_array_add(paths, g_strdup(start + entry.path));
    }
    return paths;
}

static void add_once(GPtrArray *paths, const char *path)
{
    if (!g_ptr_array_find_with_equal_func(paths, path, g_str_equal, NULL))
        g_ptr_array_add(paths, g_strdup(path));
}

static void add_real_path(GPtrArray *paths, const char *path)
{
    g_autofree char *real = binary_access_resolve(path);
    if (real)
        add_once(paths, real);
}

/* As execvp() finds it, but also on a home that is closed to root. Otherwise -1. */
static int open_program(const char *name)
{
    const char *list = strchr(name, '/') ? ":" : g_getenv("PATH");
    g_auto(GStrv) folders = g_strsplit(list ? list : "/bin:/usr/bin", ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);
        int file = binary_access_open(path);
        struct stat status;
        if (file >= 0 && fstat(file, &status) == 0 && (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
            return file;
        io_close(&file);
        if (strchr(name, '/'))
            break;
    }
    return -1;
}

/* What the dynamic linker carries from one file to the next. */
struct library_search {
    GPtrArray *cache;
    GPtrArray *library_path;
    GPtrArray *files;  /* their struct dynamic_info, the program's first */
    GHashTable *names; /* each of which is looked for once */
};

static const struct dynamic_info *try_path(const char *path)
{
    AUTO_CLOSE int file = binary_access_open_named(path);
    return dynamic_info_read(file);
}

static const struct dynamic_info *try_folders(const GPtrArray *folders, const char *name)
{
    const struct dynamic_info *found = NULL;
    for (guint i = 0; !found && i < folders->len; i++) {
        g_autofree char *path = g_build_filename(folders->pdata[i], name, NULL);
        found = try_path(path);
    }
    return found;
}

static const struct dynamic_info *find_needed(const struct library_search *search,
                                              const struct dynamic_info *asker, const char *name)
{
    if (strchr(name, '/'))
        return try_path(name);
    const struct dynamic_info *program = search->files->pdata[0];
    const GPtrArray *lists[] = {asker->rpath, asker->has_runpath || asker == program ? NULL : program->rpath,
                                search->library_path, asker->runpath};
    const struct dynamic_info *found = NULL;
    for (size_t i = 0; !found && i < G_N_ELEMENTS(lists); i++)
        found = lists[i] ? try_folders(lists[i], name) : NULL;
    g_autofree char *suffix = g_strconcat("/", name, NULL);
    for (guint i = 0; !found && i < search->cache->len; i++)
        found = g_str_has_suffix(search->cache->pdata[i], suffix) ? try_path(search->cache->pdata[i]) : NULL;
    return found;
}

static bool add_needed(struct library_search *search, const struct dynamic_info *asker, const char *name)
{
    if (g_hash_table_size(search->names) == LINKED_NAMES_MAX)
        return false;
    if (!g_hash_table_add(search->names, (char *)name))
        return true;
    const struct dynamic_info *found = find_needed(search, asker, name);
    if (found && !g_ptr_array_find(search->files, found, NULL))
        g_ptr_array_add(search->files, (void *)found);
    return found;
}

static bool is_part_of_libc(const char *path)
{
    static const char *const parts[] = {
        "c", "m", "mvec", "pthread", "dl", "rt", "ld", "ld-linux-x86-64", "ld-linux-aarch64"};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        if (pattern_names_file(&(struct probe_pattern){.binary = (char *)parts[i]}, path) &&
            strstr(path, ".so"))
            return true;
    return false;
}

static void add_file(struct linkage *linkage, struct library_search *search, const struct dynamic_info *file)
{
    bool is_program = !linkage->paths->len;
    g_ptr_array_add(linkage->paths, g_strdup(file->path));
    for (guint i = 0; i < file->needed->len; i++)
        linkage->is_complete &= add_needed(search, file, file->needed->pdata[i]);
    if (!is_program && is_part_of_libc(file->path))
        return;
    linkage->has_only_libc &= is_program;
    for (guint i = 0; i < file->imports->len; i++)
        g_hash_table_add(linkage->imports, g_strdup(file->imports->pdata[i]));
}

void linkage_read(struct linkage *linkage, const char *command)
{
    *linkage = (struct linkage){
        .paths = g_ptr_array_new_with_free_func(g_free),
        .imports = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .has_only_libc = true,
    };
    AUTO_CLOSE int file = command ? open_program(command) : -1;
    const struct dynamic_info *program = dynamic_info_read(file);
    if (!program)
        return;
    linkage->is_complete = program->has_interpreter && program->needed->len && !g_getenv("LD_PRELOAD") &&
                           !g_getenv("LD_AUDIT") && !g_file_test("/etc/ld.so.preload", G_FILE_TEST_EXISTS);
    g_autoptr(GPtrArray) cache = read_cache();
    g_autoptr(GPtrArray) library_path = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    folders_split(library_path, g_getenv("LD_LIBRARY_PATH"));
    g_ptr_array_add(files, (void *)program);
    struct library_search search = {cache, library_path, files, names};
    for (guint i = 0; i < files->len; i++)
        add_file(linkage, &search, files->pdata[i]);
}

void linkage_clear(struct linkage *linkage)
{
    g_ptr_array_unref(linkage->paths);
    g_hash_table_unref(linkage->imports);
}

/* Takes over the descriptor, which may be -1. */
static void add_match(GPtrArray *found, int file, bool must_be_native)
{
    g_autofree char *path = !must_be_native || dynamic_info_read(file) ? file_path_of(file) : NULL;
    if (path)
        add_once(found, path);
    io_close(&file);
}

static void add_named(GPtrArray *found, const struct probe_pattern *pattern, const GPtrArray *paths,
                      bool must_be_native)
{
    for (guint i = 0; i < paths->len; i++)
        if (pattern_names_file(pattern, paths->pdata[i]))
            add_match(found, binary_access_open(paths->pdata[i]), must_be_native);
}

static GPtrArray *list_library_path(void)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *list = g_strconcat(".:", g_getenv("LD_LIBRARY_PATH"), NULL);
    g_auto(GStrv) folders = g_strsplit(list, ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_auto(GStrv) names = kernel_folder_list("%s", *folder);
        for (char **name = names; *name; name++)
            g_ptr_array_add(paths, g_build_filename(*folder, *name, NULL));
    }
    return paths;
}

static GPtrArray *find(const struct probe_pattern *pattern, const struct linkage *linkage,
                       bool must_be_native)
{
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    if (strchr(pattern->binary, '/')) {
        add_real_path(found, pattern->binary);
        return found;
    }
    if (linkage)
        add_named(found, pattern, linkage->paths, must_be_native);
    if (!found->len)
        add_match(found, open_program(pattern->binary), must_be_native);
    GPtrArray *(*const listers[])(void) = {list_library_path, read_cache};
    for (size_t i = 0; !found->len && i < G_N_ELEMENTS(listers); i++) {
        g_autoptr(GPtrArray) paths = listers[i]();
        add_named(found, pattern, paths, must_be_native);
    }
    return found;
}

GPtrArray *libraries_find(const struct probe_pattern *pattern, const struct linkage *linkage)
{
    return find(pattern, linkage, true);
}

GPtrArray *libraries_find_unread(const struct probe_pattern *pattern)
{
    return find(pattern, NULL, false);
}

#include "record/probes/dynamic_info.h"

#include <sys/stat.h>

#include "base/message.h"
#include "base/units.h"
#include "record/probes/binary_access.h"
#include "record/probes/image.h"
#include "record/probes/return_safety.h"
#include "sandbox/packing.h"
#include "symbols/elf/identity.h"

enum {
    LIST_MAX = 512, /* of folders, libraries or imports */
    ANSWER_BYTES_MAX = 256 * 1024,
};

SANDBOX_JOB(dynamic_info_job, dynamic_info_answer);

static const struct sandbox_limits limits = {.milliseconds = 20000, .memory_bytes = 1024 * MIB};

static struct dynamic_info *dynamic_info_new(void)
{
    struct dynamic_info *info = g_new(struct dynamic_info, 1);
    *info = (struct dynamic_info){
        .rpath = g_ptr_array_new_with_free_func(g_free),
        .runpath = g_ptr_array_new_with_free_func(g_free),
        .needed = g_ptr_array_new_with_free_func(g_free),
        .imports = g_ptr_array_new_with_free_func(g_free),
    };
    return info;
}

void dynamic_info_free(struct dynamic_info *info)
{
    g_ptr_array_unref(info->rpath);
    g_ptr_array_unref(info->runpath);
    g_ptr_array_unref(info->needed);
    g_ptr_array_unref(info->imports);
    g_free(info->path);
    g_free(info);
}

void folders_split(GPtrArray *folders, const char *list)
{
    g_auto(GStrv) pieces = g_strsplit(list ? list : "", ":", -1);
    for (char **piece = pieces; *piece; piece++)
        g_ptr_array_add(folders, g_strdup(**piece ? *piece : "."));
}

/* False when the file has no such list. */
static bool read_folders(struct image *image, int64_t tag, const char *path, GPtrArray *folders)
{
    g_auto(GStrv) lists = image_dynamic_strings(image, tag);
    if (!lists[0])
        return false;
    g_autofree char *origin = g_path_get_dirname(path);
    g_autoptr(GString) expanded = g_string_new(lists[0]);
    g_string_replace(expanded, "${ORIGIN}", origin, 0);
    g_string_replace(expanded, "$ORIGIN", origin, 0);
    folders_split(folders, expanded->str);
    return true;
}

static void pack_image(GByteArray *answer, struct image *image, const char *path)
{
    struct dynamic_info *info = dynamic_info_new();
    info->has_runpath = read_folders(image, DT_RUNPATH, path, info->runpath);
    if (!info->has_runpath)
        read_folders(image, DT_RPATH, path, info->rpath);
    g_auto(GStrv) needed = image_dynamic_strings(image, DT_NEEDED);
    for (char **name = needed; *name; name++)
        g_ptr_array_add(info->needed, g_strdup(*name));
    g_auto(GStrv) imports = image_imports(image);
    for (char **name = imports; *name; name++)
        if (return_safety_depends_on(*name))
            g_ptr_array_add(info->imports, g_strdup(*name));
    pack_number(answer, image->has_interpreter);
    pack_number(answer, info->has_runpath);
    pack_texts(answer, info->rpath);
    pack_texts(answer, info->runpath);
    pack_texts(answer, info->needed);
    pack_texts(answer, info->imports);
    dynamic_info_free(info);
}

GBytes *dynamic_info_answer(GBytes *request, const int *files)
{
    struct unpacker unpacker = unpacker_of(request);
    GByteArray *answer = g_byte_array_new();
    struct image image;
    bool is_native = image_open(&image, files[0], NULL);
    pack_number(answer, is_native);
    if (is_native)
        pack_image(answer, &image, unpack_text(&unpacker));
    image_close(&image);
    return g_byte_array_free_to_bytes(answer);
}

bool dynamic_info_unpack(GBytes *answer, struct dynamic_info **info)
{
    *info = NULL;
    struct unpacker unpacker = unpacker_of(answer);
    if (unpacker.left > ANSWER_BYTES_MAX || !unpack_number(&unpacker, true))
        return unpacker_is_done(&unpacker);
    struct dynamic_info *read = dynamic_info_new();
    read->has_interpreter = unpack_number(&unpacker, true);
    read->has_runpath = unpack_number(&unpacker, true);
    unpack_texts(&unpacker, read->has_runpath ? 0 : LIST_MAX, read->rpath);
    unpack_texts(&unpacker, read->has_runpath ? LIST_MAX : 0, read->runpath);
    unpack_texts(&unpacker, LIST_MAX, read->needed);
    unpack_texts(&unpacker, LIST_MAX, read->imports);
    if (unpacker_is_done(&unpacker))
        *info = read;
    else
        dynamic_info_free(read);
    return *info;
}

static struct dynamic_info *ask_sandbox(int file, const char *path)
{
    GByteArray *packed = g_byte_array_new();
    pack_text(packed, path);
    g_autoptr(GBytes) request = g_byte_array_free_to_bytes(packed);
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) answer = binary_access_run(&dynamic_info_job, file, path, request, &limits, &error);
    struct dynamic_info *info = NULL;
    if (!answer || !dynamic_info_unpack(answer, &info))
        message_warning("cannot tell which libraries %s needs: a process was to read it, but %s.\nThose that "
                        "are given by name may be probed only once they are mapped.",
                        path, error ? error->message : "it gave an invalid answer");
    if (info)
        info->path = g_strdup(path);
    return info;
}

const struct dynamic_info *dynamic_info_read(int file)
{
    /* The programs of a command line share most libraries, and each option looks for its own among them. */
    static GHashTable *known;
    if (!known)
        known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *path = file_path_of(file);
    struct stat status;
    if (!path || fstat(file, &status) != 0)
        return NULL;
    g_autofree char *key = g_strdup_printf("%ju %ju %s", (uintmax_t)status.st_ino,
                                           (uintmax_t)file_time_ns(status.st_ctim), path);
    void *info = NULL;
    if (!g_hash_table_lookup_extended(known, key, NULL, &info)) {
        info = ask_sandbox(file, path);
        g_hash_table_insert(known, g_steal_pointer(&key), info);
    }
    return info;
}

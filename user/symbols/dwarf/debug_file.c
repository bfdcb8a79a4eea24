#include "symbols/dwarf/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <glib.h>
#include <string.h>

#include "base/io.h"
#include "symbols/dwarf/debug_requests.h"
#include "symbols/elf/section_bytes.h"

static struct debug_file *adopt(int descriptor, const char *path)
{
    if (descriptor < 0)
        return NULL;
    struct debug_file *file = g_new0(struct debug_file, 1);
    file->descriptor = descriptor;
    file->path = g_strdup(path);
    file->inflated = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    elf_version(EV_CURRENT);
    file->elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    GElf_Shdr header;
    for (Elf_Scn *section = elf_nextscn(file->elf, NULL); section; section = elf_nextscn(file->elf, section))
        file->has_symtab |= gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB;
    return file;
}

void debug_file_free(struct debug_file *file)
{
    while (file) {
        struct debug_file *supplement = file->supplement;
        dwarf_end(file->dwarf);
        elf_end(file->elf);
        io_close(&file->descriptor);
        g_ptr_array_unref(file->inflated);
        g_free(file->problem);
        g_free(file->path);
        g_free(file);
        file = supplement;
    }
}

static struct debug_file *keep_if_matching(struct debug_file *file, const struct file_identity *expected)
{
    if (!file)
        return NULL;
    struct file_identity found;
    file_identity_read(file->descriptor, &found);
    if (file_identity_matches(expected, &found))
        return file;
    debug_file_free(file);
    return NULL;
}

static struct debug_file *open_path(const char *path)
{
    return adopt(file_open_regular(AT_FDCWD, path), path);
}

/* The result counts as lying at `path`, since nothing that it names is in debuginfod's cache. */
static struct debug_file *download(const char *path, const struct file_identity *identity,
                                   const struct debug_search *search)
{
    return search->may_download ? keep_if_matching(adopt(debug_request_download(identity), path), identity)
                                : NULL;
}

static struct debug_file *open_separate(const struct debug_file *original, const char *binary,
                                        const struct file_identity *identity, const char *directory)
{
    g_autofree char *path = NULL;
    int descriptor = debug_link_open(
        &(struct debug_link_request){original ? original->descriptor : -1, binary, identity, directory, NULL},
        &path);
    return adopt(descriptor, path);
}

/* libdw then finds a section that is not compressed. */
static void inflate_section(struct debug_file *file, Elf_Scn *section, GElf_Shdr *header, const char *name)
{
    g_autoptr(GError) error = NULL;
    GBytes *bytes = section_bytes_read(section, SIZE_MAX, &error);
    Elf_Data *data = bytes ? elf_getdata(section, NULL) : NULL;
    if (bytes)
        g_ptr_array_add(file->inflated, bytes);
    if (data) {
        data->d_buf = (void *)g_bytes_get_data(bytes, &data->d_size);
        header->sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    } else {
        header->sh_type = SHT_NOBITS;
    }
    if (error && !file->problem)
        file->problem = g_strdup_printf("the section %s of %s %s", name, file->path, error->message);
}

/* False without a .debug_info. libdw would read the unused sections too, which are large and describe no
 * code. */
static bool prepare_sections(struct debug_file *file)
{
    static const char *const unused[] = {".debug_loc",          ".debug_loclists",     ".debug_macro",
                                         ".debug_frame",        ".debug_macinfo",      ".debug_aranges",
                                         ".debug_pubnames",     ".debug_pubtypes",     ".debug_names",
                                         ".debug_gnu_pubnames", ".debug_gnu_pubtypes", NULL};
    size_t names = 0;
    bool has_units = false;
    elf_getshdrstrndx(file->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(file->elf, names, header.sh_name) : NULL;
        if (!name || header.sh_type == SHT_NOBITS)
            continue;
        has_units |= g_str_equal(name, ".debug_info") || g_str_equal(name, ".zdebug_info");
        g_autofree char *stem =
            g_strndup(name, strlen(name) - (g_str_has_suffix(name, ".dwo") ? strlen(".dwo") : 0));
        if (g_strv_contains(unused, stem))
            header.sh_type = SHT_NOBITS;
        else if ((header.sh_flags & SHF_COMPRESSED) && g_str_has_prefix(name, ".debug_"))
            inflate_section(file, section, &header, name);
        gelf_update_shdr(section, &header);
    }
    return has_units;
}

struct debug_file *debug_file_open_split(const char *path)
{
    struct debug_file *file = open_path(path);
    if (file) {
        prepare_sections(file);
        /* It stays mapped, and a program may have more units than we may have descriptors. */
        elf_cntl(file->elf, ELF_C_FDDONE);
        io_close(&file->descriptor);
    }
    return file;
}

GBytes *debug_file_section(const struct debug_file *file, const char *name, size_t skipped)
{
    size_t names = 0;
    elf_getshdrstrndx(file->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        const char *own =
            gelf_getshdr(section, &header) ? elf_strptr(file->elf, names, header.sh_name) : NULL;
        /* GNU's older compression turns .debug_info into .zdebug_info. */
        bool is_renamed = own && g_str_has_prefix(own, ".z") && g_str_equal(own + 2, name + 1);
        if (!own || header.sh_type == SHT_NOBITS || (!is_renamed && !g_str_equal(own, name)) || skipped-- > 0)
            continue;
        if (is_renamed)
            elf_compress_gnu(section, 0, 0);
        const Elf_Data *data = elf_getdata(section, NULL);
        return data && data->d_size ? g_bytes_new_static(data->d_buf, data->d_size) : NULL;
    }
    return NULL;
}

static struct debug_file *open_supplement(const struct debug_file *file, const char *name,
                                          const struct file_identity *identity,
                                          const struct debug_search *search)
{
    /* A relative name counts from the real file, not from its link in .build-id. */
    g_autofree char *real_path = debug_request_real_path(file->path);
    g_autofree char *directory = g_path_get_dirname(real_path);
    g_autofree char *path =
        g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(directory, name, NULL);
    struct debug_file *supplement = keep_if_matching(open_path(path), identity);
    if (!supplement)
        supplement = open_separate(NULL, path, identity, search->directory);
    return supplement ? supplement : download(path, identity, search);
}

/* Left to itself, libdw would take any file of the right name. */
static bool attach_supplement(struct debug_file *file, const struct debug_search *search)
{
    const char *name = NULL;
    const void *build_id = NULL;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(file->dwarf, &name, &build_id);
    if (size <= 0 || size > BUILD_ID_MAX)
        return size == 0;
    struct file_identity identity = {.build_id_size = (uint8_t)size};
    memcpy(identity.build_id, build_id, (size_t)size);
    struct debug_file *supplement = file->supplement = open_supplement(file, name, &identity, search);
    if (supplement) {
        prepare_sections(supplement);
        supplement->dwarf = dwarf_begin_elf(supplement->elf, DWARF_C_READ, NULL);
        dwarf_setalt(file->dwarf, supplement->dwarf);
    }
    if (supplement && supplement->dwarf && !supplement->problem)
        return true;
    if (!file->problem)
        file->problem = g_strdup_printf("%s, which dwz moved a part of it to, is %s", name,
                                        supplement ? "damaged" : "missing or from another build");
    return false;
}

static bool load_dwarf(struct debug_file *file, const struct debug_search *search)
{
    if (!file || !prepare_sections(file))
        return false;
    file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    Dwarf_CU *first = NULL;
    if (file->dwarf && attach_supplement(file, search) &&
        dwarf_get_units(file->dwarf, NULL, &first, NULL, NULL, NULL, NULL) == 0)
        return true;
    g_clear_pointer(&file->dwarf, dwarf_end);
    if (!file->problem)
        file->problem = g_strdup_printf(DAMAGED_DWARF, file->path);
    return false;
}

struct debug_file *debug_file_find(const char *binary, const struct file_identity *identity,
                                   const struct debug_search *search)
{
    /* Names such as "[vdso]" are no files, but their build ID may still lead to one. */
    struct debug_file *original = binary[0] == '[' ? NULL : keep_if_matching(open_path(binary), identity);
    if (load_dwarf(original, search))
        return original;
    struct debug_file *separate = open_separate(original, binary, identity, search->directory);
    if (!separate)
        separate = download(binary, identity, search);
    if (!separate)
        return original;
    debug_file_free(original);
    load_dwarf(separate, search);
    return separate;
}

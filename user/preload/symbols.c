#include "preload/symbols.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct object_search {
    unsigned to_skip;
    struct dl_phdr_info found;
};

static int take_nth(struct dl_phdr_info *object, __attribute__((unused)) size_t size, void *state)
{
    struct object_search *search = state;
    search->found = (struct dl_phdr_info){object->dlpi_addr, object->dlpi_name, object->dlpi_phdr,
                                          .dlpi_phnum = object->dlpi_phnum};
    return search->to_skip-- == 0;
}

/* One at a time, since the dynamic linker must not be called from within its own walk. */
static bool find_object(unsigned index, struct dl_phdr_info *object)
{
    struct object_search search = {.to_skip = index};
    bool is_found = dl_iterate_phdr(take_nth, &search);
    *object = search.found;
    return is_found;
}

const char *symbols_file_of(const void *address)
{
    Dl_info place;
    return dladdr(address, &place) && place.dli_fname ? place.dli_fname : "";
}

bool symbols_is_ours(const void *address)
{
    static const char own_data;
    return symbols_file_of(address) == symbols_file_of(&own_data);
}

static void *find_in(void *handle, const char *name)
{
    void *found = handle ? dlsym(handle, name) : NULL;
    return found && !symbols_is_ours(found) ? found : NULL;
}

void *symbols_find_next(const char *name)
{
    /* It stays open, so that what was found there stays mapped. */
    static void *_Atomic last_provider;
    void *found = dlsym(RTLD_NEXT, name);
    found = found ? found : find_in(last_provider, name);
    struct dl_phdr_info object;
    /* The program itself comes first, and its scope is the global one. */
    for (unsigned i = 1; !found && !last_provider && find_object(i, &object); i++) {
        void *handle = dlopen(object.dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
        /* An earlier tool has MPI's names too, and would call us back. */
        if (find_in(handle, "PMPI_Init") && (found = find_in(handle, name)))
            last_provider = handle;
        else if (handle)
            dlclose(handle);
    }
    dlerror();
    return found;
}

static void *address_in(const struct dl_phdr_info *object, uintptr_t address)
{
    return (void *)(address < object->dlpi_addr ? object->dlpi_addr + address
                                                : address); // NOLINT(performance-no-int-to-ptr)
}

static const Elf64_Phdr *find_segment(const struct dl_phdr_info *object, uint32_t type)
{
    for (unsigned i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == type)
            return &object->dlpi_phdr[i];
    return NULL;
}

static uint64_t dynamic_value(const Elf64_Dyn *entry, int64_t tag)
{
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The dynamic linker has made the whole pages of PT_GNU_RELRO read-only. */
static void clear_reference(const struct dl_phdr_info *object, void **reference)
{
    const Elf64_Phdr *fixed = find_segment(object, PT_GNU_RELRO);
    size_t page_bytes = (size_t)getpagesize();
    char *page = (char *)reference - (uintptr_t)reference % page_bytes;
    const char *start = fixed ? address_in(object, fixed->p_vaddr) : NULL;
    bool is_fixed = fixed && page + page_bytes > start && page + page_bytes <= start + fixed->p_memsz;
    if (mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0)
        return;
    *reference = NULL;
    if (is_fixed)
        mprotect(page, page_bytes, PROT_READ);
}

static void clear_in(const struct dl_phdr_info *object)
{
    const Elf64_Phdr *segment = find_segment(object, PT_DYNAMIC);
    const Elf64_Dyn *dynamic = segment ? address_in(object, segment->p_vaddr) : NULL;
    if (!dynamic || !dynamic_value(dynamic, DT_RELA))
        return;
    const Elf64_Sym *symbols = address_in(object, dynamic_value(dynamic, DT_SYMTAB));
    const char *names = address_in(object, dynamic_value(dynamic, DT_STRTAB));
    const Elf64_Rela *relocations = address_in(object, dynamic_value(dynamic, DT_RELA));
    for (size_t i = 0; i < dynamic_value(dynamic, DT_RELASZ) / sizeof *relocations; i++) {
        uint64_t type = ELF64_R_TYPE(relocations[i].r_info);
        if (type != R_X86_64_GLOB_DAT && type != R_AARCH64_GLOB_DAT)
            continue;
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        const char *name = names + symbol->st_name;
        void **reference = address_in(object, relocations[i].r_offset);
        if (ELF64_ST_BIND(symbol->st_info) == STB_WEAK && symbol->st_shndx == SHN_UNDEF && *reference &&
            strstr(name, "MPI_") && symbols_is_ours(*reference) && !symbols_find_next(name))
            clear_reference(object, reference);
    }
}

void symbols_clear_hollow_references(void)
{
    struct dl_phdr_info object;
    for (unsigned i = 0; find_object(i, &object); i++)
        clear_in(&object);
}

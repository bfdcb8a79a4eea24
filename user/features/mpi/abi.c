#include "features/mpi/abi.h"

#include <string.h>

#include "features/mpi/getters.h"
#include "record/probes/code.h"

#define ADDRESS_LIMIT (1ULL << 56) /* of user space, with five levels of page tables */

enum {
    MEMBER_OFFSET_LIMIT = 65536,
    TYPE_HEAD_BYTES = 64,
    GETTER_BYTES_MAX = 65536,
    MPICH_KIND_COMM = 1,
    MPICH_KIND_TYPE = 3,
    MPICH_OBJECT_BYTES_MAX = 65536,
    MPICH_DIRECT_OBJECTS_MAX = 4096,
};

struct abi_reading {
    struct image *image;
    const struct symbol_list *symbols;
    struct code *code;
};

/* 0 when there is none. */
static uint64_t find_variable(const struct abi_reading *reading, const char *name)
{
    uint64_t address = GPOINTER_TO_SIZE(g_hash_table_lookup(reading->symbols->data, name));
    return address == AMBIGUOUS_DATA ? 0 : address;
}

static void search_piece(const struct abi_reading *reading, const struct code_piece *piece,
                         struct getter *getter)
{
    size_t size = MIN(piece->end - piece->start, GETTER_BYTES_MAX);
    g_autofree uint8_t *bytes = g_malloc(size + 1);
    if (image_read(reading->image, piece->start, bytes, size))
        getter_search(getter, bytes, size, piece->start);
}

/* The function may be no more than a jump to its body. */
static bool read_getter(const struct abi_reading *reading, const char *name, struct getter *getter)
{
    *getter = (struct getter){0};
    const GArray *symbols = reading->symbols->symbols;
    for (guint i = 0; i < symbols->len && !getter->matches; i++) {
        const struct code_symbol *symbol = &g_array_index(symbols, struct code_symbol, i);
        if (strcmp(symbol->name, name) != 0)
            continue;
        const struct code_piece *piece = code_function(reading->code, symbol->address);
        search_piece(reading, piece, getter);
        const struct instruction *last = piece->instructions->len ? piece_last(piece) : NULL;
        if (!getter->matches && last && last->flow == FLOW_JUMP && last->target)
            search_piece(reading, code_function(reading->code, last->target), getter);
    }
    return getter->matches && !getter->is_ambiguous;
}

/* Predefined types have their sizes in the file. */
static uint32_t find_type_size(const struct abi_reading *reading)
{
    static const struct {
        const char *name;
        uint64_t size;
    } types[] = {{"ompi_mpi_char", 1}, {"ompi_mpi_short", 2}, {"ompi_mpi_int", 4}, {"ompi_mpi_double", 8}};
    for (uint32_t offset = 0; offset < TYPE_HEAD_BYTES; offset += sizeof(uint64_t)) {
        size_t agreeing = 0;
        for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
            uint64_t size = 0;
            image_read(reading->image, find_variable(reading, types[i].name) + offset, &size, sizeof size);
            agreeing += size == types[i].size;
        }
        if (agreeing == G_N_ELEMENTS(types))
            return offset;
    }
    return 0;
}

/* A program may have its own copy of the communicators, so only pointers to them can be trusted. */
static bool read_open_mpi(const struct abi_reading *reading, struct mpi_library *library)
{
    struct mpi_library found = *library;
    found.world = find_variable(reading, "ompi_mpi_comm_world_addr");
    found.self = find_variable(reading, "ompi_mpi_comm_self_addr");
    found.finished_request = find_variable(reading, "ompi_request_empty");
    found.type_size_offset = find_type_size(reading);
    if (!found.world || !found.self || !found.finished_request || !found.type_size_offset)
        return false;
    *library = found;
    return true;
}

/* How a pool of objects ends in the file. What comes before is empty until the library runs. */
struct mpich_pool {
    uint32_t empty[7];
    uint32_t kind;
    uint32_t object_bytes;
    uint32_t padding;
    uint32_t first_objects[2];
    uint32_t first_count;
};

static bool is_pool(const struct mpich_pool *pool, uint32_t kind)
{
    static const struct mpich_pool nothing;
    return pool->kind == kind && memcmp(pool->empty, nothing.empty, sizeof pool->empty) == 0 &&
           pool->object_bytes >= TYPE_HEAD_BYTES && pool->object_bytes < MPICH_OBJECT_BYTES_MAX &&
           pool->object_bytes % sizeof(uint64_t) == 0 && !pool->padding && pool->first_count &&
           pool->first_count <= MPICH_DIRECT_OBJECTS_MAX;
}

static uint64_t find_pool(const struct elf_section *section, const Elf_Data *data, uint32_t kind)
{
    uint64_t found = 0;
    struct mpich_pool pool;
    for (size_t at = 0; at + sizeof pool <= data->d_size; at += sizeof(uint64_t)) {
        memcpy(&pool, (const char *)data->d_buf + at, sizeof pool);
        if (!is_pool(&pool, kind))
            continue;
        if (found)
            return 0;
        found = section->header.sh_addr + at + offsetof(struct mpich_pool, first_objects);
    }
    return found;
}

static bool read_mpich(const struct abi_reading *reading, struct mpi_library *library)
{
    struct elf_sections *sections = &reading->image->sections;
    struct elf_section section;
    const Elf_Data *data =
        elf_sections_find(sections, ".data", &section) ? elf_sections_read(sections, &section) : NULL;
    library->comm_pool = data ? find_pool(&section, data, MPICH_KIND_COMM) : 0;
    library->type_pool = data ? find_pool(&section, data, MPICH_KIND_TYPE) : 0;
    return library->comm_pool && library->type_pool;
}

static bool is_address(uint64_t address)
{
    return address && address < ADDRESS_LIMIT;
}

bool mpi_abi_is_valid(const struct mpi_library *library)
{
    if (library->saw_init || library->rank_offset >= MEMBER_OFFSET_LIMIT ||
        library->size_offset >= MEMBER_OFFSET_LIMIT || library->group_offset >= MEMBER_OFFSET_LIMIT ||
        library->type_size_offset >= TYPE_HEAD_BYTES)
        return false;
    if (library->abi == ABI_OPEN_MPI)
        return is_address(library->world) && is_address(library->self) &&
               is_address(library->finished_request) && !library->comm_pool && !library->type_pool;
    if (library->abi == ABI_MPICH)
        return is_address(library->comm_pool) && is_address(library->type_pool) && !library->world &&
               !library->self && !library->finished_request;
    return memcmp(library, &(struct mpi_library){0}, sizeof *library) == 0;
}

struct mpi_library mpi_abi_read(struct image *image, const struct symbol_list *symbols)
{
    struct abi_reading reading = {image, symbols, code_new(image, symbols, false)};
    struct mpi_library library = {0};
    struct getter rank;
    struct getter size;
    if (read_getter(&reading, "PMPI_Comm_rank", &rank) && read_getter(&reading, "PMPI_Comm_size", &size)) {
        library.rank_offset = rank.offset;
        library.size_offset = size.offset;
        library.group_offset = size.outer_offset;
        library.abi = size.outer_offset && read_open_mpi(&reading, &library) ? ABI_OPEN_MPI
                      : read_mpich(&reading, &library)                       ? ABI_MPICH
                                                                             : ABI_UNKNOWN;
    }
    code_free(reading.code);
    return mpi_abi_is_valid(&library) ? library : (struct mpi_library){0};
}

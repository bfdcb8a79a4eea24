#include "symbols/moved_text.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "symbols/elf/elf_layout.h"

enum {
    /* With this many other pages and no copy, it is generated code, and not worth more reading. */
    OTHER_PAGES_MAX = 16,
    BREAKPOINT_BYTES = NATIVE_MACHINE == EM_X86_64 ? 1 : 4,
};

enum page_verdict {
    PAGE_UNDECIDED,
    PAGE_COPY,
    PAGE_OTHER,
    PAGE_VERDICTS,
};

struct moved_text {
    struct binary *original;
    uint64_t bias;
    unsigned references;
    GMutex lock;
    GHashTable *verdicts; /* by page */
    uint64_t counts[PAGE_VERDICTS];
    uint64_t undecided_at; /* when reading last decided nothing */
};

/* A copy of a segment may begin with the ELF header, but has no sections. */
static bool is_whole_binary(struct binary *binary, bool is_deleted, const struct binary_origin *origin)
{
    AUTO_CLOSE int file = binary_reopen(binary, origin);
    struct stat status;
    /* Where the copy is closed to us, its build ID leads to the program's own file instead. */
    if (fstat(file, &status) != 0 || (is_deleted && status.st_nlink > 0))
        return false;
    struct elf_layout layout;
    return elf_layout_read(file, &layout, NULL) && layout.has_sections;
}

bool moved_text_may_be_in(struct binary *binary, const char *reported_path,
                          const struct binary_origin *origin)
{
    if (binary->kind == BINARY_JIT)
        return true;
    struct statfs status;
    /* A memfd counts as deleted too. */
    bool is_deleted = g_str_has_suffix(reported_path, " (deleted)");
    bool is_memory = is_deleted || (binary->file >= 0 && fstatfs(binary->file, &status) == 0 &&
                                    status.f_type == HUGETLBFS_MAGIC);
    return is_memory && !is_whole_binary(binary, is_deleted, origin);
}

bool moved_text_may_be_from(const struct binary *original, const struct binary *copy)
{
    return original != copy && original->path[0] == '/' &&
           (!copy->identity.build_id_size || file_identity_matches(&copy->identity, &original->identity));
}

struct moved_text *moved_text_new(struct binary *original, uint64_t bias)
{
    struct moved_text *text = g_new0(struct moved_text, 1);
    text->original = binary_retain(original);
    text->bias = bias;
    text->references = 1;
    text->verdicts = g_hash_table_new(NULL, NULL);
    g_mutex_init(&text->lock);
    return text;
}

struct moved_text *moved_text_retain(struct moved_text *text)
{
    if (text)
        text->references++;
    return text;
}

void moved_text_release(struct moved_text *text, struct binaries *binaries)
{
    if (!text || --text->references > 0)
        return;
    binaries_release(binaries, text->original);
    g_hash_table_unref(text->verdicts);
    g_mutex_clear(&text->lock);
    g_free(text);
}

struct binary *moved_text_original(const struct moved_text *text)
{
    return text->original;
}

uint64_t moved_text_file_offset(const struct moved_text *text, uint64_t address)
{
    return address - text->bias;
}

/* A uprobe's or a debugger's: int3, or brk with any operand. */
static bool is_breakpoint(const uint8_t *code)
{
    uint32_t instruction = 0;
    memcpy(&instruction, code, BREAKPOINT_BYTES);
    return NATIVE_MACHINE == EM_X86_64 ? instruction == 0xcc : (instruction & 0xffe0001f) == 0xd4200000;
}

/* A copy may begin or end inside the page, and leave the rest of it empty. */
static enum page_verdict compare_page(int memory, uint64_t page, const uint8_t *original)
{
    static const uint8_t empty[BREAKPOINT_BYTES];
    uint8_t found[PAGE_BYTES];
    if (!io_read_at(memory, found, sizeof found, page))
        return PAGE_UNDECIDED;
    size_t first = 0;
    size_t end = sizeof found;
    while (first < end && memcmp(found + first, empty, sizeof empty) == 0)
        first += sizeof empty;
    while (first < end && memcmp(found + end - sizeof empty, empty, sizeof empty) == 0)
        end -= sizeof empty;
    enum page_verdict verdict = PAGE_UNDECIDED;
    for (size_t at = first; at < end; at += BREAKPOINT_BYTES) {
        if (is_breakpoint(found + at))
            continue;
        if (memcmp(found + at, original + at, BREAKPOINT_BYTES) != 0)
            return PAGE_OTHER;
        verdict = PAGE_COPY;
    }
    return verdict;
}

struct page_owner {
    uint64_t page;
    const char *original_path;
    bool is_original;
};

static void note_owner(void *context, const struct mapping_report *report)
{
    struct page_owner *owner = context;
    if (report->start <= owner->page && owner->page < report->end)
        owner->is_original = g_str_equal(report->path, owner->original_path);
}

/* Memory is read some time after the sample. By then the library may be back where generated code was. */
static bool is_mapped_again(const struct moved_text *text, uint32_t pid, uint64_t page)
{
    struct page_owner owner = {page, text->original->path, false};
    proc_read_mappings(pid, note_owner, &owner);
    return owner.is_original;
}

static enum page_verdict judge_page(const struct moved_text *text, const struct binary_origin *origin,
                                    uint64_t page)
{
    AUTO_CLOSE int process = proc_open_process(origin->pid);
    AUTO_CLOSE int memory = process < 0 ? -1 : openat(process, "mem", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int file = memory < 0 ? -1 : binary_reopen(text->original, origin);
    uint8_t original[PAGE_BYTES] = {0};
    if (file < 0 || pread(file, original, sizeof original, (off_t)moved_text_file_offset(text, page)) < 0)
        return PAGE_UNDECIDED;
    enum page_verdict verdict = compare_page(memory, page, original);
    if (verdict != PAGE_COPY || text->counts[PAGE_COPY])
        return verdict;
    return is_mapped_again(text, origin->pid, page) ? PAGE_UNDECIDED : compare_page(memory, page, original);
}

bool moved_text_is_at(struct moved_text *text, const struct binary_origin *origin, uint64_t address,
                      uint64_t time)
{
    uint64_t page = address / PAGE_BYTES * PAGE_BYTES;
    g_mutex_lock(&text->lock);
    enum page_verdict verdict = GPOINTER_TO_UINT(g_hash_table_lookup(text->verdicts, GSIZE_TO_POINTER(page)));
    if (verdict == PAGE_UNDECIDED && time >= text->undecided_at &&
        (text->counts[PAGE_COPY] || text->counts[PAGE_OTHER] < OTHER_PAGES_MAX)) {
        verdict = judge_page(text, origin, page);
        text->counts[verdict]++;
        if (verdict == PAGE_UNDECIDED)
            text->undecided_at = clock_now();
        else
            g_hash_table_insert(text->verdicts, GSIZE_TO_POINTER(page), GUINT_TO_POINTER(verdict));
    }
    /* The process is gone before its last samples are read, so the pages seen until then must decide. */
    bool is_copy = verdict == PAGE_UNDECIDED ? text->counts[PAGE_COPY] && !text->counts[PAGE_OTHER]
                                             : verdict == PAGE_COPY;
    g_mutex_unlock(&text->lock);
    return is_copy;
}

/*
 * moved_text WAY SECONDS [LIBRARY]: copies its own code, or the library's, to other memory at the same
 * addresses, as programs do to get huge pages, and then works in it.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

enum {
    PAGE = 4096,
    WRITABLE = PROT_READ | PROT_WRITE,
    CODE = PROT_READ | PROT_EXEC,
};

struct range {
    char *start;
    size_t size;
};

struct object {
    uintptr_t member; /* any address in its code */
    struct range code;
    struct range whole;
};

FRAME static void leaf(void){SPIN(200000)}

FRAME static void middle(long long nanoseconds)
{
    for (long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        leaf();
}

FRAME static void outer(long long nanoseconds)
{
    middle(nanoseconds);
}

static struct range pages_of(uintptr_t start, uintptr_t end)
{
    return (struct range){(char *)(start / PAGE * PAGE),
                          (end + PAGE - 1) / PAGE * PAGE - start / PAGE * PAGE};
}

static int find_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct object *object = context;
    uintptr_t end = 0;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD)
            continue;
        end = start + segment->p_memsz;
        if (start <= object->member && object->member < end)
            object->code = pages_of(start, end);
    }
    object->whole = pages_of(info->dlpi_addr, end);
    return object->code.size > 0;
}

static char *copy_of(struct range range, int protection)
{
    char *copy = mmap(NULL, range.size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(copy != MAP_FAILED);
    return memcpy(copy, range.start, range.size);
}

static void by_mremap(struct range range)
{
    CHECK(mremap(copy_of(range, WRITABLE | PROT_EXEC), range.size, range.size, MREMAP_MAYMOVE | MREMAP_FIXED,
                 range.start) != MAP_FAILED);
}

/* The recorder hears of the mapping while it is still empty. Code that runs meanwhile must lie elsewhere. */
static void by_filling(struct range range)
{
    const char *copy = copy_of(range, WRITABLE);
    CHECK(mmap(range.start, range.size, WRITABLE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
               0) != MAP_FAILED);
    usleep(100000);
    memcpy(range.start, copy, range.size);
}

static void by_file(struct range range, int file)
{
    CHECK(file >= 0 && ftruncate(file, (off_t)range.size) == 0);
    char *content = mmap(NULL, range.size, WRITABLE, MAP_SHARED, file, 0);
    CHECK(content != MAP_FAILED);
    memcpy(content, range.start, range.size);
    CHECK(munmap(content, range.size) == 0);
    CHECK(mmap(range.start, range.size, CODE, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED);
}

/* The library must have a huge page to itself. */
static struct range huge_page_of(struct range code)
{
    const size_t huge = 2 << 20;
    CHECK((uintptr_t)code.start % huge == 0 && code.size >= huge);
    return (struct range){code.start, huge};
}

static void by_anonymous_huge_page(struct range range)
{
    const char *copy = copy_of(range, WRITABLE);
    CHECK(mmap(range.start, range.size, WRITABLE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_HUGETLB, -1,
               0) != MAP_FAILED);
    memcpy(range.start, copy, range.size);
    CHECK(mprotect(range.start, range.size, CODE) == 0);
}

static void move(const char *way, const struct object *object)
{
    struct range code = object->code;
    if (strcmp(way, "mremap") == 0 || strcmp(way, "fork") == 0) {
        by_mremap(code);
        CHECK(mprotect(code.start, code.size, CODE) == 0);
    } else if (strcmp(way, "second_part") == 0) {
        /* The file's last executable mapping is then one that stays. */
        CHECK(mprotect(object->whole.start, PAGE, WRITABLE | PROT_EXEC) == 0);
        by_mremap(code);
    } else if (strcmp(way, "whole") == 0) {
        by_mremap(object->whole);
        CHECK(mprotect(code.start, code.size, CODE) == 0);
    } else if (strcmp(way, "fill") == 0) {
        by_filling(code);
    } else if (strcmp(way, "memfd") == 0) {
        by_file(code, memfd_create("text", 0));
    } else if (strcmp(way, "memfd_with_header") == 0) {
        by_file((struct range){object->whole.start, (size_t)(code.start + code.size - object->whole.start)},
                memfd_create("text", 0));
    } else if (strcmp(way, "hugetlb") == 0) {
        by_anonymous_huge_page(huge_page_of(code));
    } else {
        by_file(huge_page_of(code), open(way, O_RDWR | O_CREAT | O_EXCL, 0700));
    }
}

/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const uint8_t countdown[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};

/* No move: the library is closed, and generated code gets the very address of its function. */
FRAME static void run_generated_code(void *library, const struct object *object, long long nanoseconds)
{
    CHECK(dlclose(library) == 0);
    CHECK(mmap(object->code.start, object->code.size, WRITABLE | PROT_EXEC,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == object->code.start);
    void (*generated)(long) = memcpy((void *)object->member, countdown, sizeof countdown);
    wait_at_gate();
    for (long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
         clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        generated(1000000);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: moved_text mremap|fork|whole|fill|memfd|memfd_with_header|hugetlb|HUGETLBFS_FILE|"
                "second_part|generated SECONDS [LIBRARY]");
    long long nanoseconds = seconds_as_ns(argv[2]);
    void *library = argc > 3 ? dlopen(argv[3], RTLD_NOW) : NULL;
    void (*work)(long long) = library ? (void (*)(long long))dlsym(library, "outer") : outer;
    CHECK(argc == 3 || (library && work));
    struct object object = {.member = (uintptr_t)work};
    CHECK(dl_iterate_phdr(find_object, &object));
    if (strcmp(argv[1], "generated") == 0) {
        CHECK(library);
        work(nanoseconds);
        run_generated_code(library, &object, nanoseconds);
        return 0;
    }
    move(argv[1], &object);
    if (strcmp(argv[1], "fork") == 0 && fork() != 0)
        return wait(NULL) < 0;
    wait_at_gate();
    work(nanoseconds);
    return 0;
}

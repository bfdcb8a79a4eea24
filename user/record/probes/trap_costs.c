#include "record/probes/trap_costs.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/proc.h"

enum {
    BATCHES = 8,
    CALLS_PER_BATCH = 16,
};

struct trap_place {
    uint64_t address;
    uint64_t offset;
};

static void find_offset(void *context, const struct mapping_report *report)
{
    struct trap_place *place = context;
    if (place->address >= report->start && place->address < report->end)
        place->offset = place->address - report->start + report->file_offset;
}

/* The quickest batch was interrupted least. */
static uint64_t time_call(void (*subject)(void))
{
    uint64_t least = UINT64_MAX;
    for (int batch = 0; batch < BATCHES; batch++) {
        uint64_t start = clock_now();
        for (int i = 0; i < CALLS_PER_BATCH; i++)
            subject();
        uint64_t spent = clock_now() - start;
        least = MIN(least, spent);
    }
    return least / CALLS_PER_BATCH;
}

void trap_costs_measure(uint64_t costs[TRAP_KINDS], const struct bpf_program *program, struct closer *closer)
{
    void (*const subjects[TRAP_KINDS])(void) = {trap_subject_emulated, trap_subject_stepped,
                                                trap_subject_returning};
    AUTO_CLOSE int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    g_autoptr(GArray) links = g_array_new(FALSE, FALSE, sizeof(int));
    for (int kind = 0; kind < TRAP_KINDS; kind++) {
        struct trap_place place = {.address = (uintptr_t)subjects[kind]};
        proc_read_mappings((uint32_t)getpid(), find_offset, &place);
        g_autoptr(GArray) uprobes = g_array_new(FALSE, FALSE, sizeof(struct uprobe));
        g_array_append_val(uprobes, ((struct uprobe){.offset = place.offset}));
        struct uprobe_target target = {self, (uint32_t)getpid(), program, kind == TRAP_AT_RETURN};
        costs[kind] =
            place.offset && links_add_uprobes(links, &target, uprobes) ? time_call(subjects[kind]) : 0;
    }
    /* A return probe traps at the entry too. */
    costs[TRAP_AT_RETURN] -= MIN(costs[TRAP_AT_RETURN], costs[TRAP_EMULATED]);
    closer_take(closer, links);
}

#include "record/probes/probe_events.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"
#include "probe_sites.h"
#include "record/probes/event_definitions.h"
#include "record/probes/private_thread.h"
#include "record/skeleton.h"

enum {
    THREADS_IN_TRAPS_MAX = 4096,
    RELEASE_WAITS_MAX = 1000,
    RELEASE_WAIT_US = 1000,
};

struct probe_events {
    struct tracer_bpf *bpf;
    struct event_definitions definitions;
    bool needs_pins;
    GMutex replacing;

    /* It owns all perf events, so that we know when a definition is no longer in use. */
    struct private_thread *thread;
    unsigned defined;
};

struct probe_event {
    const struct bpf_program *program;
    unsigned number;
    uint64_t id;
    int anchor; /* holds the program. Its thread is gone, so it asks for no breakpoint */
    int error_number;
};

struct event_set {
    struct probe_events *events;
    GArray *members; /* struct probe_event */
};

#define FOR_EVENTS(event, set)                                                                         \
    for (struct probe_event * (event) = (void *)(set)->members->data;                                  \
         (event) && (event) < &g_array_index((set)->members, struct probe_event, (set)->members->len); \
         (event)++)

/* The program runs whether or not the event is enabled. */
static int open_event(struct perf_event_attr attr, uint32_t tid)
{
    attr.size = sizeof attr;
    attr.disabled = true;
    return (int)syscall(SYS_perf_event_open, &attr, (int)tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* The kernel swaps no events that are inherited and have their counts in samples. */
static struct perf_event_attr unswappable(struct perf_event_attr attr)
{
    attr.inherit = true;
    attr.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;
    return attr;
}

/* An event that waits for an exec spares the kernel a pass over all processes that map the files. */
static struct perf_event_attr for_new_mappings(const struct probe_event *event)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_TRACEPOINT, .config = event->id, .enable_on_exec = true};
}

struct probe_events *probe_events_new(struct tracer_bpf *bpf)
{
    struct perf_event_attr dummy = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
    int trial = open_event(unswappable(dummy), 0);
    struct probe_events events = {.bpf = bpf, .needs_pins = trial < 0};
    bool has_perf_events = trial >= 0 || errno == EINVAL;
    io_close(&trial);
    if (!has_perf_events || !event_definitions_open(&events.definitions))
        return NULL;
    bpf->rodata->probes_are_inherited = true;
    bpf_map__set_max_entries(bpf->maps.handled_traps, THREADS_IN_TRAPS_MAX);
    bpf_program__set_autoload(bpf->progs.count_event_users, true);
    struct probe_events *copy = g_memdup2(&events, sizeof events);
    g_mutex_init(&copy->replacing);
    return copy;
}

bool probe_events_start(struct probe_events *events)
{
    g_autoptr(GArray) kept = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_append_val(kept, events->definitions.tracefs);
    for (struct bpf_program *program = NULL; (program = bpf_object__next_program(events->bpf->obj, program));)
        if (bpf_program__autoload(program))
            g_array_append_val(kept, (int){bpf_program__fd(program)});
    events->thread = private_thread_new((const int *)kept->data, kept->len);
    return events->thread;
}

void probe_events_free(struct probe_events *events)
{
    g_clear_pointer(&events->thread, private_thread_free);
    event_definitions_close(&events->definitions);
    g_mutex_clear(&events->replacing);
    g_free(events);
}

uint32_t probe_events_cleaner(const struct probe_events *events)
{
    return (uint32_t)events->definitions.cleaner;
}

bool probe_events_need_pins(const struct probe_events *events)
{
    return events->needs_pins;
}

uint32_t probe_events_next_serial(struct probe_events *events)
{
    return __atomic_add_fetch(&events->bpf->bss->last_event_serial, 1, __ATOMIC_SEQ_CST);
}

void probe_events_begin_replacing(struct probe_events *events, uint32_t old_serial, uint32_t new_serial)
{
    g_mutex_lock(&events->replacing);
    __atomic_store_n(&events->bpf->bss->replacing_serial, new_serial, __ATOMIC_SEQ_CST);
    __atomic_store_n(&events->bpf->bss->replaced_serial, old_serial, __ATOMIC_SEQ_CST);
}

void probe_events_end_replacing(struct probe_events *events)
{
    __atomic_store_n(&events->bpf->bss->replaced_serial, 0, __ATOMIC_SEQ_CST);
    g_mutex_unlock(&events->replacing);
}

static void *open_anchor(void *pointer)
{
    struct probe_event *event = pointer;
    event->anchor = open_event(for_new_mappings(event), 0);
    if (event->anchor < 0 ||
        ioctl(event->anchor, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(event->program)) != 0)
        event->error_number = errno;
    return NULL;
}

static bool anchor(const struct probe_events *events, struct probe_event *event)
{
    if (!event_definitions_find_id(&events->definitions, event->number, &event->id))
        return false;
    GThread *thread = g_thread_try_new("probe-anchor", open_anchor, event, NULL);
    if (thread)
        g_thread_join(thread);
    errno = thread ? event->error_number : EAGAIN;
    return !errno;
}

static const struct probe_event *event_for(struct event_set *set, const struct bpf_program *program)
{
    FOR_EVENTS(event, set)
    if (event->program == program)
        return event;
    struct probe_event event = {.program = program, .number = ++set->events->defined, .anchor = -1};
    g_array_append_val(set->members, event);
    return &g_array_index(set->members, struct probe_event, set->members->len - 1);
}

/* What the private thread is to do, and how it went. */
struct event_job {
    struct event_set *set;
    const GArray *batches;
    uint32_t tid;
    bool as_pin;
    GArray *handles;
    bool succeeded;
};

static bool run(void (*work)(void *job), struct event_job job)
{
    private_thread_run(job.set->events->thread, work, &job);
    return job.succeeded;
}

static void define(void *pointer)
{
    struct event_job *job = pointer;
    const struct probe_events *events = job->set->events;
    for (guint i = 0; i < job->batches->len; i++) {
        const struct probe_batch *batch = &g_array_index(job->batches, struct probe_batch, i);
        if (!event_definitions_add(&events->definitions, event_for(job->set, batch->program)->number, batch))
            return;
    }
    FOR_EVENTS(event, job->set)
    if (!anchor(events, event))
        return;
    job->succeeded = true;
}

struct event_set *event_set_new(struct probe_events *events, const GArray *batches, uint32_t serial)
{
    for (guint i = 0; i < batches->len; i++) {
        GArray *uprobes = g_array_index(batches, struct probe_batch, i).uprobes;
        for (guint k = 0; k < uprobes->len; k++) {
            union site_cookie cookie = {.word = g_array_index(uprobes, struct uprobe, k).cookie};
            cookie.pid = serial;
            g_array_index(uprobes, struct uprobe, k).cookie = cookie.word;
        }
    }
    struct event_set *set = g_new(struct event_set, 1);
    *set = (struct event_set){events, g_array_new(FALSE, FALSE, sizeof(struct probe_event))};
    if (run(define, (struct event_job){.set = set, .batches = batches}))
        return set;
    int failure = errno;
    event_set_free(set);
    errno = failure;
    return NULL;
}

/* A task that is just forking or exiting holds its inherited event a moment longer than we do ours. */
static bool await_last_use(const struct probe_events *events, int anchor)
{
    uint64_t argument = (uint64_t)anchor;
    struct bpf_test_run_opts options = {
        .sz = sizeof options, .ctx_in = &argument, .ctx_size_in = sizeof argument};
    for (int waits = 0; waits < RELEASE_WAITS_MAX; waits++) {
        if (bpf_prog_test_run_opts(bpf_program__fd(events->bpf->progs.count_event_users), &options) != 0)
            return false;
        if (options.retval <= 1)
            return options.retval == 1;
        g_usleep(RELEASE_WAIT_US);
    }
    return false;
}

static void undefine(void *pointer)
{
    struct event_set *set = pointer;
    FOR_EVENTS(event, set)
    {
        bool is_last_use = event->anchor < 0 || await_last_use(set->events, event->anchor);
        io_close(&event->anchor);
        if (is_last_use)
            event_definitions_remove(&set->events->definitions, event->number);
    }
}

void event_set_free(struct event_set *set)
{
    private_thread_run(set->events->thread, undefine, set);
    g_array_unref(set->members);
    g_free(set);
}

static void open_for_thread(void *pointer)
{
    struct event_job *job = pointer;
    FOR_EVENTS(event, job->set)
    {
        struct perf_event_attr attr = for_new_mappings(event);
        attr.inherit = !job->as_pin;
        int handle = open_event(job->set->events->needs_pins ? attr : unswappable(attr), job->tid);
        if (handle < 0)
            return;
        g_array_append_val(job->handles, handle);
    }
    job->succeeded = true;
}

bool event_set_open(struct event_set *set, uint32_t visible_tid, bool as_pin, GArray *handles)
{
    return run(open_for_thread,
               (struct event_job){.set = set, .tid = visible_tid, .as_pin = as_pin, .handles = handles});
}

/* An ordinary event for a process that has none makes the kernel set the breakpoints in all that have one. */
static void apply(void *pointer)
{
    struct event_job *job = pointer;
    FOR_EVENTS(event, job->set)
    {
        struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT, .config = event->id};
        AUTO_CLOSE int handle = open_event(attr, probe_events_cleaner(job->set->events));
        if (handle < 0)
            return;
    }
    job->succeeded = true;
}

bool event_set_apply(struct event_set *set)
{
    return run(apply, (struct event_job){.set = set});
}

static void close_all(void *pointer)
{
    GArray *handles = pointer;
    for (guint i = 0; i < handles->len; i++)
        close(g_array_index(handles, int, i));
}

void probe_events_close(struct probe_events *events, GArray *handles)
{
    if (handles->len)
        private_thread_run(events->thread, close_all, handles);
    g_array_set_size(handles, 0);
}

#include "record/cluster/members.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/proc.h"
#include "base/units.h"
#include "record/cluster/rendezvous.h"

/* For ranks that the launcher has announced. It may also have started them without us. */
#define LATECOMER_PATIENCE (2 * NS_PER_S)
/* A command's last switch comes after its exit. */
#define LAST_SWITCH (20 * NS_PER_MS)
/* One stopped rank must not hold up the others. */
#define ADMISSION_PATIENCE (10 * NS_PER_S)
#define ATTACHING_POLL NS_PER_MS
#define NO_HURRY (60 * NS_PER_S)

enum {
    EVENTS_MAX = 64
};

enum stage {
    STAGE_CONNECTED,
    STAGE_QUEUED,
    STAGE_ATTACHING,
    STAGE_STARTING,
    STAGE_RUNNING,
    STAGE_GONE,
};

struct member {
    enum stage stage;
    int connection;
    pid_t peer;
    uint32_t command; /* 0 for none */
    int exit;         /* the command's pidfd */
};

struct members {
    struct part *part;
    int listener;
    int poller;
    GPtrArray *all;
    GQueue queued;
    struct member *entering; /* BPF hides what one command at a time does before its exec */
    uint64_t entering_since;
    struct member *last_gone; /* stays until the archive is written, or the launcher would end us */
    uint64_t last_gone_at;
    unsigned present;
    unsigned joined;
    unsigned failed;
};

static void watch(const struct members *members, int descriptor, struct member *member)
{
    epoll_ctl(members->poller, EPOLL_CTL_ADD, descriptor,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET, .data.ptr = member});
}

static void accept_newcomers(struct members *members)
{
    pid_t peer = 0;
    for (int connection; (connection = rendezvous_accept(members->listener, &peer)) >= 0;) {
        struct member *member = g_new(struct member, 1);
        *member = (struct member){.connection = connection, .peer = peer, .exit = -1};
        g_ptr_array_add(members->all, member);
        watch(members, connection, member);
        members->present++;
    }
}

struct members *members_new(int listener, struct part *part)
{
    struct members *members = g_new(struct members, 1);
    *members = (struct members){.part = part,
                                .listener = listener,
                                .poller = epoll_create1(EPOLL_CLOEXEC),
                                .all = g_ptr_array_new_with_free_func(g_free)};
    watch(members, listener, NULL);
    accept_newcomers(members);
    return members;
}

int members_descriptor(const struct members *members)
{
    return members->poller;
}

static void dismiss(struct member *member, int status)
{
    note_send(member->connection, (struct note){.kind = NOTE_DONE, .value = (uint32_t)status});
    io_close(&member->connection);
}

static void release_last_gone(struct members *members)
{
    if (members->last_gone)
        dismiss(g_steal_pointer(&members->last_gone), 0);
}

static void leave(struct members *members, struct member *member)
{
    if (members->entering == member)
        members->entering = NULL;
    g_queue_remove(&members->queued, member);
    io_close(&member->exit);
    members->present--;
    members->last_gone_at = clock_now();
    if (member->stage == STAGE_CONNECTED) {
        io_close(&member->connection);
    } else {
        release_last_gone(members);
        members->last_gone = member;
    }
    member->stage = STAGE_GONE;
}

static bool is_child_of(uint32_t pid, pid_t parent)
{
    g_autofree char *status = proc_read(pid, "status");
    g_autofree char *line = g_strdup_printf("\nPPid:\t%d\n", parent);
    return status && strstr(status, line);
}

static void join(struct members *members, struct member *member, struct note note)
{
    member->command = note.value;
    member->exit = member->command ? pidfd_open((pid_t)member->command, 0) : -1;
    if (member->command && (member->exit < 0 || !is_child_of(member->command, member->peer))) {
        leave(members, member);
        return;
    }
    members->joined++;
    part_add_rank(members->part, note.rank);
    member->stage = member->command ? STAGE_QUEUED : STAGE_RUNNING;
    if (member->command) {
        watch(members, member->exit, member);
        g_queue_push_tail(&members->queued, member);
    } else {
        note_send(member->connection, (struct note){.kind = NOTE_GO});
    }
}

static void serve(struct members *members, struct member *member)
{
    struct note note = {.kind = NOTE_NONE};
    while (member->stage != STAGE_GONE && (note = note_receive(member->connection)).kind > NOTE_CLOSED) {
        if (note.kind == NOTE_JOIN && member->stage == STAGE_CONNECTED) {
            join(members, member, note);
        } else if (note.kind == NOTE_STARTED && member->stage == STAGE_STARTING) {
            member->stage = STAGE_RUNNING;
            members->failed += !note.value;
        }
    }
    if (member->stage == STAGE_GONE)
        return;
    /* A command that exits at once has yet to be reported as started. */
    bool exited = member->exit >= 0 && poll(&(struct pollfd){member->exit, POLLIN, 0}, 1, 0) > 0;
    bool closed = note.kind == NOTE_CLOSED;
    if (member->command ? exited && (closed || member->stage != STAGE_STARTING) : closed)
        leave(members, member);
}

static void admit_next(struct members *members, struct engine *engine)
{
    struct member *member = members->entering = g_queue_pop_head(&members->queued);
    members->entering_since = clock_now();
    member->stage = STAGE_ATTACHING;
    g_autoptr(GError) error = NULL;
    if (engine_admit(engine, member->command, &error))
        return;
    message_error(error);
    dismiss(member, EXIT_FAILED);
    leave(members, member);
}

static void tend_admissions(struct members *members, struct engine *engine)
{
    bool overdue = clock_now() > members->entering_since + ADMISSION_PATIENCE;
    enum stage stage = members->entering ? members->entering->stage : STAGE_RUNNING;
    if (stage == STAGE_RUNNING || (stage == STAGE_STARTING && overdue)) {
        members->entering = NULL;
        overdue = false;
        if (members->queued.length)
            admit_next(members, engine);
    }
    struct member *member = members->entering;
    if (!member || member->stage != STAGE_ATTACHING || (engine_is_attaching(engine) && !overdue))
        return;
    if (overdue)
        message_warning("process %u is started before all its probes are set.", member->command);
    member->stage = STAGE_STARTING;
    members->entering_since = clock_now();
    note_send(member->connection, (struct note){.kind = NOTE_GO});
}

uint64_t members_tend(struct members *members, struct engine *engine, bool hurry)
{
    accept_newcomers(members);
    struct epoll_event events[EVENTS_MAX];
    for (int i = epoll_wait(members->poller, events, EVENTS_MAX, 0); i-- > 0;)
        if (events[i].data.ptr)
            serve(members, events[i].data.ptr);
    tend_admissions(members, engine);
    if (members->present) {
        /* The others may be waiting for it, and only its exit tells the launcher to end them. */
        release_last_gone(members);
        return members->entering || members->queued.length ? ATTACHING_POLL : NO_HURRY;
    }
    bool expects_more = members->joined < members->part->job->local_size && !hurry;
    uint64_t end = members->last_gone_at + (expects_more ? LATECOMER_PATIENCE : LAST_SWITCH);
    uint64_t now = clock_now();
    return end > now ? end - now : 0;
}

bool members_all_failed(const struct members *members)
{
    return members->joined && members->failed == members->joined;
}

void members_close_door(struct members *members)
{
    io_close(&members->listener);
    for (guint i = 0; i < members->all->len; i++) {
        struct member *member = members->all->pdata[i];
        if (member->stage < STAGE_STARTING)
            note_send(member->connection, (struct note){.kind = NOTE_GO});
    }
}

void members_dismiss(struct members *members, int status)
{
    accept_newcomers(members);
    io_close(&members->listener);
    for (guint i = 0; i < members->all->len; i++) {
        struct member *member = members->all->pdata[i];
        dismiss(member, status);
        io_close(&member->exit);
    }
    io_close(&members->poller);
    g_queue_clear(&members->queued);
    g_ptr_array_unref(members->all);
    g_free(members);
}

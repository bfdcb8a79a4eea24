/*
 * Reads an OTF2 archive: the definitions into memory, the events as a stream. Every reference has been
 * checked by the time a caller sees it. Times are nanoseconds since the archive's start.
 *
 * libotf2 trusts its input. Where damage makes it crash or spin, the process exits with a message.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "trace/reader_selection.h"

#define TRACE_ABSENT (-1)
#define TRACE_NO_OFFSET UINT64_MAX

enum thread_state {
    THREAD_RUNNING,
    THREAD_RUNNABLE,
    THREAD_SLEEPING,
    THREAD_BLOCKED,
    THREAD_STATE_COUNT,
};

enum trace_paradigm {
    TRACE_PARADIGM_OTHER,
    TRACE_PARADIGM_MPI,
    TRACE_PARADIGM_OPENMP,
    TRACE_PARADIGMS,
};

struct trace_region {
    uint32_t index;          /* in `regions`, whatever id the archive uses */
    enum thread_state state; /* of a thread that has entered it */
    const char *name;
    const char *binary; /* "" when it is in no region group; equal names are equal pointers */
    const char *file;   /* of its source; "" when unknown */
    enum trace_paradigm paradigm;
    uint8_t role; /* an OTF2_RegionRole */
    bool is_sampled;
};

struct trace_source {
    const char *file;
    uint32_t line;
};

struct trace_context {
    const struct trace_region *region;
    const struct trace_context *parent; /* NULL for the outermost frame */
    const struct trace_source *source;  /* one for each line; NULL when unknown */
    uint64_t offset;                    /* of a leaf in its binary, or TRACE_NO_OFFSET */
};

struct trace_generator {
    const char *event;
    uint64_t period;
    bool counts_time;
    double unit; /* of the period: seconds, or events */
};

struct trace_location {
    uint64_t id;
    uint64_t event_count;
    const char *name;
    uint32_t group_id;
    const char *group_name;
    uint32_t index;      /* in `locations` */
    const char *host;    /* equal names are equal pointers; "" when unknown */
    int32_t rank;        /* in MPI_COMM_WORLD, of its process; or TRACE_ABSENT */
    int32_t cpu;         /* the number of the CPU that it is; TRACE_ABSENT for any other location */
    uint32_t host_index; /* in `hosts`; 0 when it is not there */
    uint32_t host_cpu_count;
    bool holds_threads; /* so it is neither a CPU nor a place for metrics or devices */
};

struct trace_member {
    const char *name;
    const char *description;
    const char *unit;
    bool accumulates; /* otherwise it is a level, or a change since the last value */
    bool is_relative;
    bool holds_since_last; /* a level; with neither of these two, it is that of one moment */
    bool holds_until_next;
    double scale; /* already applied to the values that a visitor gets */
};

/* A class, or an instance of one. */
struct trace_metric {
    uint32_t index; /* in `metrics` */
    uint32_t member_count;
    const struct trace_member **members;
    const char *scope;  /* the name of a node, group or location; NULL for the location that it is on */
    bool has_instances; /* so it has no events of its own */
};

struct trace_handle {
    uint32_t index; /* in `handles` */
    const char *name;
    const char *file; /* the handle's name when it has none */
    bool is_posix;
    bool is_mpi;                   /* with neither of these two, it is a block device */
    const struct trace_comm *comm; /* of the ranks that opened it together; may be NULL */
};

struct trace_io {
    enum {
        TRACE_IO_CREATE,
        TRACE_IO_DESTROY,
        TRACE_IO_DUPLICATE, /* `handle` is the new one */
        TRACE_IO_SEEK,
        TRACE_IO_BEGIN,
        TRACE_IO_COMPLETE,
        TRACE_IO_CANCELLED,
    } kind;
    const struct trace_handle *handle;
    enum {
        TRACE_IO_READ,
        TRACE_IO_WRITE,
        TRACE_IO_FLUSH
    } operation;    /* of a begin */
    uint64_t bytes; /* asked for, or moved; 0 when unknown */
    uint64_t matching;
    bool is_collective; /* of a begin */
};

struct trace_comm {
    uint32_t index; /* in `comms` */
    const char *name;
    bool is_self;        /* like MPI_COMM_SELF: it has no `members`, and its one rank is whoever uses it */
    uint32_t size;       /* of `members` */
    uint32_t first_side; /* of an intercommunicator: how many of `members` are its first group; otherwise 0 */
    const int32_t *members; /* world ranks, by rank in it; TRACE_ABSENT where unknown */
    bool names_world_ranks; /* its records give peers as world ranks already */
};

/* Numbers that a kind does not have are TRACE_ABSENT; byte counts are then 0. */
struct trace_mpi {
    enum trace_mpi_kind {
        TRACE_MPI_SEND,
        TRACE_MPI_ISEND,
        TRACE_MPI_ISEND_COMPLETE,
        TRACE_MPI_IRECV_REQUEST,
        TRACE_MPI_RECV,
        TRACE_MPI_IRECV,
        TRACE_MPI_REQUEST_TEST,
        TRACE_MPI_REQUEST_CANCELLED,
        TRACE_MPI_COLLECTIVE_BEGIN,
        TRACE_MPI_COLLECTIVE_END,
        TRACE_MPI_COLLECTIVE_REQUEST, /* this and the next: of a non-blocking one */
        TRACE_MPI_COLLECTIVE_COMPLETE,
        TRACE_MPI_PUT, /* from here on, `peer` is the target */
        TRACE_MPI_GET,
        TRACE_MPI_ATOMIC,
        TRACE_MPI_LOCK, /* this and the next have no peer when they are for all ranks */
        TRACE_MPI_UNLOCK,
        TRACE_MPI_POST, /* this and the next come once for each member of the call's group */
        TRACE_MPI_START,
        TRACE_MPI_COMPLETE, /* this and the next have no peer */
        TRACE_MPI_WAIT,
    } kind;
    const struct trace_comm *comm; /* NULL where the kind has none, or it is not known */
    int32_t peer;                  /* the receiver, sender or root, as a rank in `comm` */
    int32_t world_peer;
    int64_t tag;
    uint64_t sent_bytes;
    uint64_t received_bytes;
    uint64_t request;  /* 0 where the kind has none */
    int operation;     /* of a collective: an OTF2_CollectiveOp */
    bool is_one_sided; /* `comm` is then that of the window, on which a fence is a barrier */
    bool is_exclusive; /* of a lock */
};

struct trace_thread {
    int64_t pid; /* this and tid are TRACE_ABSENT in other tools' archives */
    int64_t tid;
    uint64_t process; /* unique, unlike the pid */
    const char *comm;
    const char *process_comm;
    const char *container; /* NULL for none */
    /* These two are for lo2s's archives, which spread a thread over several locations. */
    bool resumes;  /* this visit has shown the thread before */
    bool is_aside; /* only its calls or I/O are here, so this says nothing about when it lived or ran */
};

/* Either may be TRACE_ABSENT. */
struct trace_thread_end {
    int exit_status;
    int64_t cpu_ns; /* the kernel's own count, which leaves out what a hypervisor took */
};

/* The definitions. They and their strings last as long as the reader. */
struct trace {
    uint64_t length_ns;
    uint64_t date_ns;        /* of its start, since 1970; 0 when unknown */
    bool lacks_scheduling;   /* so a thread outside any state may well be waiting */
    bool lacks_wait_kinds;   /* so all time off the CPU is THREAD_SLEEPING */
    const char *description; /* the command line that recorded it; "" when unknown */
    GPtrArray *warnings;     /* the texts about gaps and damage that the reader has printed so far */
    GPtrArray *regions;
    GPtrArray *generators;
    GPtrArray *locations;
    GPtrArray *metrics;
    GPtrArray *handles;
    GPtrArray *hosts;               /* the names of those that have events */
    GPtrArray *comms;               /* MPI's only */
    uint32_t rank_count;            /* of MPI_COMM_WORLD, recorded or not; 0 without MPI */
    struct trace_context *contexts; /* parents before their children */
    uint32_t context_count;
};

/* Does not touch the context, which saves a cache miss per sample. */
static inline uint32_t trace_context_index(const struct trace *trace, const struct trace_context *context)
{
    return (uint32_t)(context - trace->contexts);
}

/* The world rank of what the world rank `own` calls `peer` in that communicator, or TRACE_ABSENT. */
int32_t trace_world_rank(const struct trace *trace, const struct trace_comm *comm, int32_t own,
                         uint32_t peer);

/*
 * Any member may be NULL. Locations come one after the other, each in time order. On a location, threads do
 * not overlap and each one that begins also ends, even where the file is cut.
 */
struct trace_visitor {
    void (*location_begin)(void *self, const struct trace_location *location);
    void (*thread_begin)(void *self, uint64_t time, const struct trace_thread *thread);
    void (*thread_end)(void *self, uint64_t time, const struct trace_thread_end *end);
    void (*enter)(void *self, uint64_t time, const struct trace_context *context);
    void (*leave)(void *self, uint64_t time, const struct trace_context *context);
    /* `weight` is in seconds if the generator counts time, otherwise in events. */
    void (*sample)(void *self, uint64_t time, const struct trace_context *context,
                   const struct trace_generator *generator, double weight);
    void (*metric)(void *self, uint64_t time, const struct trace_metric *metric, const double *values);
    void (*io)(void *self, uint64_t time, const struct trace_io *io);
    void (*mpi)(void *self, uint64_t time, const struct trace_mpi *mpi);
    /* Records may be missing from a call with `begins` until the next without. */
    void (*gap)(void *self, uint64_t time, bool begins);
    void (*location_end)(void *self, const struct trace_location *location);
};

struct reader;

/* `path` is the archive's folder or its anchor file. Warns if the recording is known to have gaps. */
struct reader *reader_open(const char *path, GError **error);
void reader_close(struct reader *reader);

const struct trace *reader_trace(const struct reader *reader);

/* `name` is in full, such as "BPFTRACE_OTF2::CLOCK". NULL when it is not set. */
const char *reader_property(const struct reader *reader, const char *name);

/*
 * Later visits show only the selected threads. Locations without threads (CPUs, metrics, devices) are shown
 * for the hosts of the selection. Once it names processes, threads or ranks, they come without samples, and
 * without the requests and metrics of other processes.
 * NULL selects all. The selection must last as long as it is in force.
 */
void reader_select(struct reader *reader, const struct trace_selection *selection);
const struct trace_selection *reader_selection(const struct reader *reader);

/* By host and rank alone: processes and threads are known only during a visit. */
bool reader_selects_location(const struct reader *reader, const struct trace_location *location);
bool reader_selects_host(const struct reader *reader, const char *host);

/* Narrows later visits further, to one of `hosts`; NULL lifts that. */
void reader_keep_to_host(struct reader *reader, const char *host);

/* Whether the visits so far were asked for certain processes or threads, and met none of them. */
bool reader_missed_selection(const struct reader *reader);

/* An attribute's key for the functions below. It need not be defined. */
uint32_t reader_attribute(const struct reader *reader, const char *name);

/* Of the event that is being visited. Each gives `otherwise` or NULL where it has no such attribute. */
int64_t reader_number(const struct reader *reader, uint32_t attribute, int64_t otherwise);
const char *reader_text(const struct reader *reader, uint32_t attribute);
const struct trace_region *reader_region(const struct reader *reader, uint32_t attribute);
const struct trace_handle *reader_handle(const struct reader *reader, uint32_t attribute);
const struct trace_comm *reader_comm(const struct reader *reader, uint32_t attribute);
const struct trace_context *reader_context(const struct reader *reader, uint32_t attribute);
/* Its attributes one by one. False past the last; the number is TRACE_ABSENT for one that is no integer. */
bool reader_attribute_at(const struct reader *reader, uint32_t index, uint32_t *attribute, int64_t *number);

/*
 * As often as needed. Reads a damaged location up to the damage and warns, once; fails when nothing is
 * readable.
 */
bool reader_visit(struct reader *reader, const struct trace_visitor *visitor, void *self, GError **error);

#include "sandbox/sandbox.h"

#include <pthread.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/io.h"
#include "sandbox/child.h"
#include "sandbox/inside.h"

enum {
    IDLE_MAX = 8
};

struct sandbox_worker {
    struct sandbox_child child;
    uint64_t author;
    uint64_t cpu_time;
};

static _Atomic uint64_t total_cpu_time;
static GMutex workers_lock;
static GQueue idle; /* the most recently used first */
static GQueue busy;
static GMutex spawner_lock;
static struct sandbox_child spawner; /* none while its pid is 0 */

static void lock_workers(void)
{
    g_mutex_lock(&workers_lock);
}

static void unlock_workers(void)
{
    g_mutex_unlock(&workers_lock);
}

/* Two processes must not talk to one worker, and a worker ends when the last copy of its socket is closed. */
static void forget_workers_of_parent(void)
{
    for (struct sandbox_worker *worker; (worker = g_queue_pop_head(idle.length ? &idle : &busy));
         g_free(worker)) {
        io_close(&worker->child.socket);
        io_close(&worker->child.process);
    }
    if (spawner.pid) {
        io_close(&spawner.socket);
        io_close(&spawner.process);
    }
    spawner.pid = 0;
    spawner_lock = (GMutex){0};
    unlock_workers();
}

static void watch_forks(void)
{
    pthread_atfork(lock_workers, unlock_workers, forget_workers_of_parent);
}

/* These two need the spawner's lock. */
static void end_spawner(void)
{
    if (spawner.pid)
        sandbox_child_end(&spawner);
    spawner.pid = 0;
}

static bool ensure_spawner(GError **error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    if (spawner.pid && sandbox_child_is_ready(&spawner))
        return true;
    end_spawner();
    struct sandbox_child started;
    if (!sandbox_child_start_spawner(&started, error))
        return false;
    spawner = started;
    return true;
}

/* A thread that drains rings runs ahead of the target, and one that saves symbols does not. */
static void lend_priority(const struct sandbox_child *child)
{
    setpriority(PRIO_PROCESS, (id_t)child->pid, getpriority(PRIO_PROCESS, 0));
}

static struct sandbox_worker *start_worker(GError **error)
{
    struct sandbox_worker worker = {0};
    g_mutex_lock(&spawner_lock);
    bool is_started = ensure_spawner(error) && sandbox_child_spawn(&spawner, &worker.child, error);
    if (!is_started)
        end_spawner();
    g_mutex_unlock(&spawner_lock);
    return is_started ? g_memdup2(&worker, sizeof worker) : NULL;
}

static void end_worker(struct sandbox_worker *worker)
{
    sandbox_child_end(&worker->child);
    g_free(worker);
}

static int compare_author(const void *candidate, const void *author)
{
    const struct sandbox_worker *worker = candidate;
    return worker->author != *(const uint64_t *)author;
}

static struct sandbox_worker *take_idle(uint64_t author)
{
    lock_workers();
    GList *link = g_queue_find_custom(&idle, &author, compare_author);
    struct sandbox_worker *worker = link ? link->data : NULL;
    if (link)
        g_queue_delete_link(&idle, link);
    unlock_workers();
    return worker;
}

static struct sandbox_worker *take_worker(uint64_t author, GError **error)
{
    for (struct sandbox_worker *worker; (worker = take_idle(author)); end_worker(worker))
        if (sandbox_child_is_ready(&worker->child))
            return worker;
    return start_worker(error);
}

static void keep_worker(struct sandbox_worker *worker)
{
    lock_workers();
    g_queue_push_head(&idle, worker);
    struct sandbox_worker *surplus = idle.length > IDLE_MAX ? g_queue_pop_tail(&idle) : NULL;
    unlock_workers();
    if (surplus)
        end_worker(surplus);
}

static void count_cpu_time(struct sandbox_worker *worker)
{
    uint64_t cpu_time = MAX(sandbox_child_cpu_time(&worker->child), worker->cpu_time);
    total_cpu_time += cpu_time - worker->cpu_time;
    worker->cpu_time = cpu_time;
}

uint64_t sandbox_cpu_time_with_own(void)
{
    return clock_cpu_time() + total_cpu_time;
}

GBytes *sandbox_run(const struct sandbox_call *call, GError **error)
{
    if (sandbox_is_inside()) {
        g_autoptr(GBytes) request = g_bytes_new(call->request, call->request_size);
        GBytes *answer = call->job->run(request, call->access.files);
        return answer ? answer : g_bytes_new(NULL, 0);
    }
    struct sandbox_worker *worker = take_worker(call->author, error);
    if (!worker)
        return NULL;
    worker->author = call->author;
    lend_priority(&worker->child);
    lock_workers();
    g_queue_push_head(&busy, worker);
    unlock_workers();
    GBytes *answer = sandbox_child_call(&worker->child, call, error);
    lock_workers();
    g_queue_remove(&busy, worker);
    unlock_workers();
    count_cpu_time(worker);
    if (answer)
        keep_worker(worker);
    else
        end_worker(worker);
    return answer;
}

void sandbox_prepare(void)
{
    g_mutex_lock(&spawner_lock);
    if (ensure_spawner(NULL))
        lend_priority(&spawner);
    g_mutex_unlock(&spawner_lock);
}

void sandbox_end_workers(void)
{
    lock_workers();
    for (const GList *link = busy.head; link; link = link->next)
        sandbox_child_kill(&((const struct sandbox_worker *)link->data)->child);
    GQueue ended = idle;
    g_queue_init(&idle);
    unlock_workers();
    g_queue_clear_full(&ended, (GDestroyNotify)end_worker);
    g_mutex_lock(&spawner_lock);
    end_spawner();
    g_mutex_unlock(&spawner_lock);
}

GBytes *sandbox_fork(GBytes *(*job)(void *context), void *context, const struct sandbox_access *access,
                     const struct sandbox_limits *limits, GError **error)
{
    struct sandbox_child child;
    if (!sandbox_child_fork(&child, error))
        return NULL;
    if (child.pid == 0)
        sandbox_serve_once(child.socket, job, context, access, limits);
    GBytes *answer =
        sandbox_child_call(&child, &(struct sandbox_call){.access = *access, .limits = *limits}, error);
    sandbox_child_end(&child);
    return answer;
}

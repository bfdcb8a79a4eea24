#include "record/perf_feed/limits.h"

#include <errno.h>

#include "base/hints.h"
#include "base/io.h"
#include "base/message.h"
#include "record/preflight.h"
#include "record/source.h"

static const char *named_target(const struct record_config *config)
{
    return config->container  ? "--container"
           : config->cgroup   ? "--cgroup"
           : config->sidecar  ? "--sidecar"
           : config->all_cpus ? "-a"
                              : NULL;
}

static const char *named_source(const struct record_config *config)
{
    if (config->needs.bpf_for)
        return config->needs.bpf_for;
    if (config->limits.max_overhead_given && config->limits.max_overhead < 100)
        return "--max-overhead";
    return sources_all_have(config, SOURCE_WITHOUT_BPF) ? NULL : "one of these sources";
}

bool perf_feed_sees_kernel(void)
{
    AUTO_CLOSE int event = event_open(&(struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                                .config = PERF_COUNT_SW_DUMMY,
                                                                .disabled = true},
                                      0, -1);
    return event >= 0;
}

static bool occurs_only_in_kernel(const struct perf_event_attr *attr)
{
    return attr->exclude_user || attr->type == PERF_TYPE_TRACEPOINT ||
           (attr->type == PERF_TYPE_SOFTWARE &&
            (attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES || attr->config == PERF_COUNT_SW_CPU_MIGRATIONS ||
             attr->config == PERF_COUNT_SW_CGROUP_SWITCHES));
}

static bool leave_kernel_out(struct event *event, GError **error)
{
    if (occurs_only_in_kernel(&event->attr))
        return fail(
            error,
            "cannot sample '%s': it occurs in the kernel, which kernel.perf_event_paranoid keeps from "
            "this user.%s",
            event->name, HINT("\n", "run with sudo", "sample another event"));
    event->attr.exclude_kernel = event->attr.exclude_hv = true;
    return true;
}

bool perf_feed_limit_config(struct record_config *config, GError **error)
{
    config->without_bpf = true;
    const char *target = named_target(config);
    const char *name = target ? target : named_source(config);
    if (name) {
        g_autofree char *obstacle = preflight_bpf_obstacle();
        return fail(error, "cannot record with %s, which takes BPF: %s\nWithout %s can still be sampled.",
                    name, obstacle, target ? "BPF, a command or your own process (-p)" : "it, the program");
    }
    return !config->sampling.enabled || perf_feed_sees_kernel() ||
           leave_kernel_out(&config->sampling.event, error);
}

char *perf_feed_describe_limits(const struct record_config *config)
{
    g_autofree char *obstacle = preflight_bpf_obstacle();
    bool lacks_kernel = config->sampling.enabled && !perf_feed_sees_kernel();
    return g_strdup_printf(NOTICE_WITHOUT_BPF " (%.*s), there are no %s%s%s or exit codes.",
                           (int)strcspn(obstacle, ",.\n"), obstacle,
                           lacks_kernel ? "samples in the kernel, " : "",
                           config->scheduling ? "wake-ups (a wait is [sleeping] until it runs), " : "",
                           config->needs.lost_without_bpf ? config->needs.lost_without_bpf : "CPU totals");
}

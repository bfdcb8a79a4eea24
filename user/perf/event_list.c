/* --list-events and --list-tracepoints. */
#include "perf/events.h"

#include <unistd.h>

#include "base/message.h"
#include "perf/generic_events.h"
#include "perf/pmu.h"
#include "perf/tracefs.h"
#include "perf/vendor_events.h"

static const char *const support_words[] = {
    [EVENT_FORBIDDEN] = "needs privileges",
    [EVENT_COUNTS] = "cannot sample",
    [EVENT_SAMPLES] = "can sample",
};

static void print_section(FILE *out, const char *heading, const GPtrArray *names)
{
    for (guint i = 0; i < names->len; i++) {
        struct event event;
        if (!event_parse(names->pdata[i], &event, NULL))
            continue;
        enum event_support support = event_probe(&event.attr);
        if (support != EVENT_ABSENT) {
            if (heading)
                fprintf(out, "%s:\n", heading);
            heading = NULL;
            fprintf(out, "  %-48s %s\n", event.name, support_words[support]);
        }
        event_clear(&event);
    }
    if (!heading)
        fputc('\n', out);
}

void event_list(FILE *out)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    generic_event_add_names(names);
    print_section(out, "Generic events", names);

    g_ptr_array_set_size(names, 0);
    pmu_add_names(PMU_ROOT, names);
    print_section(out, "Events of this machine's PMUs", names);

    if (event_probe_cycles() == EVENT_ABSENT) {
        fputs("This machine has no hardware counters (usual in a VM).\n", out);
    } else {
        g_ptr_array_set_size(names, 0);
        vendor_event_add_names(names);
        print_section(out, "Events of this processor model (libpfm4)", names);
    }
    fputs(
        "Also accepted: rNNNN (raw, in hex), pmu/field=value,.../ and group:name (see --list-tracepoints).\n"
        "Append :u for user code only, :k for kernel code only, :p for precise addresses.\n",
        out);
}

void tracepoint_list(FILE *out)
{
    g_autoptr(GError) error = NULL;
    int tracefs = tracefs_open(&error);
    if (tracefs < 0) {
        message_warning("%s", error->message);
        return;
    }
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    tracefs_add_names(tracefs, names);
    close(tracefs);
    for (guint i = 0; i < names->len; i++)
        fprintf(out, "%s\n", (const char *)names->pdata[i]);
}

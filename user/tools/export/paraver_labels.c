#include "tools/export/paraver_labels.h"

#include <inttypes.h>
#include <math.h>
#include <otf2/otf2.h>

#include "base/pair_map.h"
#include "base/text.h"
#include "base/units.h"
#include "report/metric_spans.h"

enum {
    TYPE_POINT_TO_POINT = 50000001,
    TYPE_COLLECTIVE,
    TYPE_OTHER_MPI,
    TYPE_ONE_SIDED,
    TYPE_MPI_IO,
    FIRST_OWN_VALUE = 1000, /* plus a region's index */
};

struct metric_label {
    char *name;
    const struct trace_member *member;
    bool has_fractions;
};

struct paraver_labels {
    const struct trace *trace;
    struct paraver_call *calls; /* by region; without a type until it is entered */
    bool *is_sampled;
    uint32_t sampled_depth;
    GPtrArray *lines;
    struct pair_map line_values;
    GArray *metrics;
    GHashTable *metric_types;
};

static const struct {
    const char *name;
    struct paraver_call call;
} mpi_calls[] = {
    {"Send", {TYPE_POINT_TO_POINT, 1, STATE_SEND}},
    {"Recv", {TYPE_POINT_TO_POINT, 2, STATE_RECEIVE}},
    {"Isend", {TYPE_POINT_TO_POINT, 3, STATE_ISEND}},
    {"Irecv", {TYPE_POINT_TO_POINT, 4, STATE_IRECV}},
    {"Wait", {TYPE_POINT_TO_POINT, 5, STATE_WAIT}},
    {"Waitall", {TYPE_POINT_TO_POINT, 6, STATE_WAIT}},
    {"Bcast", {TYPE_COLLECTIVE, 7, STATE_COLLECTIVE}},
    {"Barrier", {TYPE_COLLECTIVE, 8, STATE_SYNCHRONIZATION}},
    {"Reduce", {TYPE_COLLECTIVE, 9, STATE_COLLECTIVE}},
    {"Allreduce", {TYPE_COLLECTIVE, 10, STATE_COLLECTIVE}},
    {"Alltoall", {TYPE_COLLECTIVE, 11, STATE_COLLECTIVE}},
    {"Alltoallv", {TYPE_COLLECTIVE, 12, STATE_COLLECTIVE}},
    {"Gather", {TYPE_COLLECTIVE, 13, STATE_COLLECTIVE}},
    {"Gatherv", {TYPE_COLLECTIVE, 14, STATE_COLLECTIVE}},
    {"Scatter", {TYPE_COLLECTIVE, 15, STATE_COLLECTIVE}},
    {"Scatterv", {TYPE_COLLECTIVE, 16, STATE_COLLECTIVE}},
    {"Allgather", {TYPE_COLLECTIVE, 17, STATE_COLLECTIVE}},
    {"Allgatherv", {TYPE_COLLECTIVE, 18, STATE_COLLECTIVE}},
    {"Scan", {TYPE_COLLECTIVE, 30, STATE_COLLECTIVE}},
    {"Init", {TYPE_OTHER_MPI, 31, STATE_OTHER_MPI}},
    {"Finalize", {TYPE_OTHER_MPI, 32, STATE_OTHER_MPI}},
    {"Sendrecv", {TYPE_POINT_TO_POINT, 41, STATE_SENDRECV}},
    {"Reduce_scatter", {TYPE_COLLECTIVE, 80, STATE_COLLECTIVE}},
};

/* The others, by the first pattern that their name matches. */
static const struct {
    const char *pattern;
    uint32_t type;
    enum paraver_state state;
} mpi_families[] = {
    {"MPI_File_*", TYPE_MPI_IO, STATE_IO},
    {"MPI_Win_*", TYPE_ONE_SIDED, STATE_OTHER_MPI},
    {"MPI_Wait*", TYPE_POINT_TO_POINT, STATE_WAIT},
    {"MPI_Test*", TYPE_POINT_TO_POINT, STATE_TEST},
    {"MPI_*robe", TYPE_POINT_TO_POINT, STATE_TEST},
    {"MPI_*endrecv*", TYPE_POINT_TO_POINT, STATE_SENDRECV},
    {"MPI_I*send*", TYPE_POINT_TO_POINT, STATE_ISEND},
    {"MPI_I*recv*", TYPE_POINT_TO_POINT, STATE_IRECV},
    {"MPI_?send", TYPE_POINT_TO_POINT, STATE_SEND},
    {"MPI_Mrecv*", TYPE_POINT_TO_POINT, STATE_RECEIVE},
};

static struct paraver_call classify(const struct trace_region *region)
{
    uint32_t value = FIRST_OWN_VALUE + region->index;
    if (region->paradigm != TRACE_PARADIGM_MPI)
        return (struct paraver_call){TYPE_CALL, value, STATE_RUNNING};
    for (size_t i = 0; i < G_N_ELEMENTS(mpi_calls) && g_str_has_prefix(region->name, "MPI_"); i++)
        if (g_str_equal(region->name + strlen("MPI_"), mpi_calls[i].name))
            return mpi_calls[i].call;
    for (size_t i = 0; i < G_N_ELEMENTS(mpi_families); i++)
        if (g_pattern_match_simple(mpi_families[i].pattern, region->name))
            return (struct paraver_call){mpi_families[i].type, value, mpi_families[i].state};
    switch (region->role) {
    case OTF2_REGION_ROLE_BARRIER:
    case OTF2_REGION_ROLE_COLL_ONE2ALL:
    case OTF2_REGION_ROLE_COLL_ALL2ONE:
    case OTF2_REGION_ROLE_COLL_ALL2ALL:
    case OTF2_REGION_ROLE_COLL_OTHER:
        return (struct paraver_call){TYPE_COLLECTIVE, value, STATE_COLLECTIVE};
    case OTF2_REGION_ROLE_POINT2POINT:
        return (struct paraver_call){TYPE_POINT_TO_POINT, value, STATE_OTHER_MPI};
    case OTF2_REGION_ROLE_RMA:
        return (struct paraver_call){TYPE_ONE_SIDED, value, STATE_OTHER_MPI};
    default:
        return (struct paraver_call){TYPE_OTHER_MPI, value, STATE_OTHER_MPI};
    }
}

struct paraver_labels *paraver_labels_new(const struct trace *trace)
{
    struct paraver_labels *labels = g_new(struct paraver_labels, 1);
    *labels = (struct paraver_labels){
        .trace = trace,
        .calls = g_new0(struct paraver_call, trace->regions->len + 1),
        .is_sampled = g_new0(bool, trace->regions->len + 1),
        .lines = g_ptr_array_new(),
        .metrics = g_array_new(FALSE, FALSE, sizeof(struct metric_label)),
        .metric_types = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return labels;
}

void paraver_labels_free(struct paraver_labels *labels)
{
    g_free(labels->calls);
    g_free(labels->is_sampled);
    g_ptr_array_unref(labels->lines);
    pair_map_clear(&labels->line_values);
    g_array_unref(labels->metrics);
    g_hash_table_unref(labels->metric_types);
    g_free(labels);
}

struct paraver_call paraver_call(struct paraver_labels *labels, const struct trace_region *region)
{
    struct paraver_call *call = &labels->calls[region->index];
    if (!call->type)
        *call = classify(region);
    return *call;
}

uint32_t paraver_function(struct paraver_labels *labels, const struct trace_region *region, uint32_t distance)
{
    labels->is_sampled[region->index] = true;
    labels->sampled_depth = MAX(labels->sampled_depth, distance + 1);
    return FIRST_OWN_VALUE + region->index;
}

uint32_t paraver_line(struct paraver_labels *labels, const struct trace_source *source)
{
    uint32_t *value = pair_map_claim(&labels->line_values, (uintptr_t)source->file, source->line);
    if (!*value) {
        *value = FIRST_OWN_VALUE + labels->lines->len;
        g_ptr_array_add(labels->lines, (void *)source);
    }
    return *value;
}

static struct metric_label *metric_at(const struct paraver_labels *labels, uint32_t type)
{
    return &g_array_index(labels->metrics, struct metric_label, type - TYPE_FIRST_METRIC);
}

uint32_t paraver_metric(struct paraver_labels *labels, const struct value_stretch *stretch)
{
    g_autofree char *name = stretch_name(stretch);
    uint32_t type = GPOINTER_TO_UINT(g_hash_table_lookup(labels->metric_types, name));
    if (!type) {
        type = TYPE_FIRST_METRIC + labels->metrics->len;
        g_array_append_val(labels->metrics, ((struct metric_label){name, stretch->member, false}));
        g_hash_table_insert(labels->metric_types, g_steal_pointer(&name), GUINT_TO_POINTER(type));
    }
    /* A count that the range has cut is still a count. */
    bool is_count = member_counts(stretch->member) && stretch->member->scale >= 1 && !stretch->metric->scope;
    metric_at(labels, type)->has_fractions |= !is_count && stretch->value != floor(stretch->value);
    return type;
}

int64_t paraver_metric_value(const struct paraver_labels *labels, uint32_t type, double value)
{
    return llround(CLAMP(metric_at(labels, type)->has_fractions ? value * 1e6 : value, -0x1p62, 0x1p62));
}

static void print_name(FILE *out, const char *name)
{
    g_autofree char *printable = g_strstrip(text_printable(name));
    fprintf(out, "%s\n", printable[0] ? printable : "[unknown]");
}

static void print_label(FILE *out, uint64_t number, const char *text)
{
    fprintf(out, "%" PRIu64 " ", number);
    print_name(out, text);
}

static void print_states(FILE *out)
{
    static const struct {
        enum paraver_state state;
        const char *name;
        const char *colour;
    } states[] = {
        {STATE_IDLE, "Idle", "117,195,255"},
        {STATE_RUNNING, "Running", "0,0,255"},
        {STATE_NOT_CREATED, "Not created", "255,255,255"},
        {STATE_RECEIVE, "Waiting a message", "255,0,0"},
        {STATE_SEND, "Blocking Send", "255,0,174"},
        {STATE_SYNCHRONIZATION, "Synchronization", "179,0,0"},
        {STATE_TEST, "Test/Probe", "0,255,0"},
        {STATE_WAIT, "Wait/WaitAll", "235,0,0"},
        {STATE_BLOCKED, "Blocked", "0,162,0"},
        {STATE_ISEND, "Immediate Send", "255,0,255"},
        {STATE_IRECV, "Immediate Receive", "100,100,177"},
        {STATE_IO, "I/O", "172,174,41"},
        {STATE_COLLECTIVE, "Group Communication", "255,144,26"},
        {STATE_GAP, "Records missing", "2,255,177"},
        {STATE_OTHER_MPI, "Others", "192,224,0"},
        {STATE_SENDRECV, "Send Receive", "66,66,66"},
        {STATE_SLEEPING, "Sleeping", "200,200,200"},
        {STATE_RUNNABLE, "Runnable", "255,215,0"},
        {STATE_ALIVE, "Alive", "120,140,200"},
    };
    fputs("STATES\n", out);
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++)
        print_label(out, states[i].state, states[i].name);
    fputs("\nSTATES_COLOR\n", out);
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++)
        fprintf(out, "%u {%s}\n", states[i].state, states[i].colour);
}

static void print_calls(const struct paraver_labels *labels, FILE *out, uint32_t type, const char *title)
{
    bool any = false;
    for (guint i = 0; i < labels->trace->regions->len; i++) {
        if (labels->calls[i].type != type)
            continue;
        if (!any)
            fprintf(out, "\nEVENT_TYPE\n0 %u %s\nVALUES\n0 End\n", type, title);
        any = true;
        print_label(out, labels->calls[i].value,
                    ((struct trace_region *)labels->trace->regions->pdata[i])->name);
    }
}

static void print_samples(const struct paraver_labels *labels, FILE *out)
{
    if (labels->sampled_depth == 0)
        return;
    fprintf(out, "\nEVENT_TYPE\n0 %u Sampled functions\n", TYPE_SAMPLED_FUNCTION);
    for (uint32_t depth = 1; depth < labels->sampled_depth; depth++)
        fprintf(out, "0 %u Sampled functions (depth %u)\n", TYPE_SAMPLED_FUNCTION + depth, depth);
    fputs("VALUES\n", out);
    for (guint i = 0; i < labels->trace->regions->len; i++)
        if (labels->is_sampled[i])
            print_label(out, FIRST_OWN_VALUE + i,
                        ((struct trace_region *)labels->trace->regions->pdata[i])->name);
    if (labels->lines->len)
        fprintf(out, "\nEVENT_TYPE\n0 %u Sampled lines\nVALUES\n", TYPE_SAMPLED_LINE);
    for (guint i = 0; i < labels->lines->len; i++) {
        const struct trace_source *source = labels->lines->pdata[i];
        g_autofree char *text = g_strdup_printf("%u (%s)", source->line, source->file);
        print_label(out, FIRST_OWN_VALUE + i, text);
    }
}

void paraver_print_pcf(const struct paraver_labels *labels, FILE *out)
{
    fputs("DEFAULT_OPTIONS\nLEVEL THREAD\nUNITS NANOSEC\n\nDEFAULT_SEMANTIC\nTHREAD_FUNC State As Is\n\n",
          out);
    print_states(out);
    print_calls(labels, out, TYPE_POINT_TO_POINT, "MPI Point-to-point");
    print_calls(labels, out, TYPE_COLLECTIVE, "MPI Collective Comm");
    print_calls(labels, out, TYPE_OTHER_MPI, "MPI Other");
    print_calls(labels, out, TYPE_ONE_SIDED, "MPI One-sided");
    print_calls(labels, out, TYPE_MPI_IO, "MPI I/O");
    print_calls(labels, out, TYPE_CALL, "User function");
    print_samples(labels, out);
    for (guint i = 0; i < labels->metrics->len; i++) {
        const struct metric_label *metric = metric_at(labels, TYPE_FIRST_METRIC + i);
        const char *unit = metric->member->unit[0] ? metric->member->unit : "#";
        g_autofree char *text =
            g_strdup_printf("%s [%s%s]", metric->name, metric->has_fractions ? "1e-6 " : "", unit);
        fputs("\nEVENT_TYPE\n0 ", out);
        print_label(out, TYPE_FIRST_METRIC + i, text);
    }
}

/* Of each host its first location, in the order of the rows. `numbers` maps their names to places from 1. */
static GPtrArray *list_hosts(const struct export_rows *rows, GHashTable *numbers)
{
    GPtrArray *hosts = g_ptr_array_new();
    for (guint i = 0; i < rows->groups->len; i++) {
        const struct trace_location *leader = rows_group(rows, i)->leader;
        if (g_hash_table_contains(numbers, leader->host))
            continue;
        g_ptr_array_add(hosts, (void *)leader);
        g_hash_table_insert(numbers, (char *)leader->host, GUINT_TO_POINTER(hosts->len));
    }
    return hosts;
}

void paraver_print_header(const struct export_request *request, FILE *out)
{
    const struct trace *trace = reader_trace(request->reader);
    const struct export_rows *rows = request->rows;
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) hosts = list_hosts(rows, numbers);
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_local((int64_t)(trace->date_ns / NS_PER_S));
    g_autofree char *date = g_date_time_format(start, "%d/%m/%Y at %H:%M");
    fprintf(out, "#Paraver (%s):%" PRIu64 "_ns:%u", date, MIN(trace->length_ns, request->range.to),
            hosts->len);
    for (guint i = 0; i < hosts->len; i++)
        fprintf(out, "%c%u", i ? ',' : '(',
                MAX(((struct trace_location *)hosts->pdata[i])->host_cpu_count, 1));
    fprintf(out, "):1:%u", rows->groups->len);
    for (guint i = 0; i < rows->groups->len; i++) {
        const struct row_group *group = rows_group(rows, i);
        fprintf(out, "%c%u:%u", i ? ',' : '(', group->row_count,
                GPOINTER_TO_UINT(g_hash_table_lookup(numbers, group->leader->host)));
    }
    fputs(")\n", out);
}

void paraver_print_row(const struct export_request *request, FILE *out)
{
    const struct trace *trace = reader_trace(request->reader);
    const struct export_rows *rows = request->rows;
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) hosts = list_hosts(rows, numbers);
    fprintf(out, "LEVEL NODE SIZE %u\n", hosts->len);
    for (guint i = 0; i < hosts->len; i++)
        print_name(out, ((struct trace_location *)hosts->pdata[i])->host);
    fprintf(out, "\nLEVEL TASK SIZE %u\n", rows->groups->len);
    for (guint i = 0; i < rows->groups->len; i++) {
        const struct trace_location *leader = rows_group(rows, i)->leader;
        g_autofree char *title = rows_title(trace, leader, leader->group_name);
        print_name(out, title);
    }
    fprintf(out, "\nLEVEL THREAD SIZE %u\n", rows->locations->len);
    for (guint i = 0; i < rows->locations->len; i++) {
        const struct trace_location *location = rows->locations->pdata[i];
        g_autofree char *title = rows_title(trace, location, location->name);
        print_name(out, title);
    }
}

/*
 * make_nodes DIR NODES EVENTS: the archives of an imagined MPI job's nodes, with about that many events in
 * all. In each round a rank is sampled, exchanges with its peers on the two neighbouring nodes, and joins an
 * allreduce. Each node's clock has its own offset and drift.
 */
#include <err.h>
#include <stdlib.h>

#include "base/units.h"
#include "trace/sink.h"

enum {
    RANKS_PER_NODE = 4,
    SAMPLES_PER_ROUND = 16,
    EVENTS_PER_ROUND = SAMPLES_PER_ROUND + 16,
    PERIOD_NS = 1000000,
    LATENCY_NS = 5000,
    FUNCTIONS = 500,
    CONTEXTS = 2000,
    CALLEES = 3,
    MESSAGE_BYTES = 4096,
};

/* Regions and contexts both begin with these. */
enum {
    CALL_INIT,
    CALL_SEND,
    CALL_RECV,
    CALL_ALLREDUCE,
    CALL_COUNT,
};

enum {
    HOST_NODE,
    ELSEWHERE_NODE
};

enum {
    GLOBAL_RANKS_GROUP,
    WORLD_GROUP
};

struct node {
    struct sink sink;
    GRand *random;
    uint32_t number;
    uint32_t world_size;
    uint32_t strings;
    uint64_t rounds;
    double rate;
    uint64_t event_counts[RANKS_PER_NODE];
};

static OTF2_StringRef G_GNUC_PRINTF(2, 3) string(struct node *node, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    OTF2_GlobalDefWriter_WriteString(node->sink.definitions, node->strings, text);
    return node->strings++;
}

static uint64_t tick(const struct node *node, uint64_t time)
{
    return (uint64_t)((double)time * node->rate);
}

static uint64_t round_start(uint64_t round)
{
    return (round * (SAMPLES_PER_ROUND + 1) + 1) * PERIOD_NS;
}

static void write_message(struct node *node, OTF2_EvtWriter *writer, uint64_t time, uint32_t rank,
                          uint32_t step)
{
    uint32_t size = node->world_size;
    uint64_t arrival = tick(node, time + LATENCY_NS + g_rand_int_range(node->random, 0, LATENCY_NS));
    time = tick(node, time);
    OTF2_EvtWriter_CallingContextEnter(writer, NULL, time, CALL_SEND, 2);
    OTF2_EvtWriter_MpiSend(writer, NULL, time, (rank + step) % size, 0, step, MESSAGE_BYTES);
    OTF2_EvtWriter_CallingContextLeave(writer, NULL, time + 1, CALL_SEND);
    OTF2_EvtWriter_CallingContextEnter(writer, NULL, time + 1, CALL_RECV, 2);
    OTF2_EvtWriter_MpiRecv(writer, NULL, arrival, (rank + size - step) % size, 0, step, MESSAGE_BYTES);
    OTF2_EvtWriter_CallingContextLeave(writer, NULL, arrival, CALL_RECV);
}

static void write_allreduce(struct node *node, OTF2_EvtWriter *writer, uint64_t time)
{
    uint64_t begin = tick(node, time), end = tick(node, time + 4 * (uint64_t)LATENCY_NS);
    OTF2_EvtWriter_CallingContextEnter(writer, NULL, begin, CALL_ALLREDUCE, 2);
    OTF2_EvtWriter_MpiCollectiveBegin(writer, NULL, begin);
    OTF2_EvtWriter_MpiCollectiveEnd(writer, NULL, end, OTF2_COLLECTIVE_OP_ALLREDUCE, 0,
                                    OTF2_COLLECTIVE_ROOT_NONE, sizeof(double), sizeof(double));
    OTF2_EvtWriter_CallingContextLeave(writer, NULL, end, CALL_ALLREDUCE);
}

static uint64_t write_rank(struct node *node, uint32_t rank)
{
    OTF2_EvtWriter *writer = OTF2_Archive_GetEvtWriter(node->sink.archive, rank);
    OTF2_EvtWriter_CallingContextEnter(writer, NULL, 0, CALL_INIT, 2);
    OTF2_EvtWriter_CallingContextLeave(writer, NULL, 1, CALL_INIT);
    for (uint64_t round = 0; round < node->rounds; round++) {
        uint64_t time = round_start(round);
        for (int i = 0; i < SAMPLES_PER_ROUND; i++, time += PERIOD_NS)
            OTF2_EvtWriter_CallingContextSample(writer, NULL, tick(node, time),
                                                CALL_COUNT + g_rand_int_range(node->random, 0, CONTEXTS), 1,
                                                0);
        write_message(node, writer, time, rank, RANKS_PER_NODE);
        write_message(node, writer, time + PERIOD_NS / 4, rank, node->world_size - RANKS_PER_NODE);
        write_allreduce(node, writer, time + PERIOD_NS / 2);
    }
    return sink_close_location(&node->sink, writer);
}

static void define_code(struct node *node)
{
    static const char *const calls[] = {"MPI_Init", "MPI_Send", "MPI_Recv", "MPI_Allreduce"};
    OTF2_GlobalDefWriter *out = node->sink.definitions;
    for (uint32_t i = 0; i < CALL_COUNT + FUNCTIONS; i++) {
        OTF2_StringRef name = i < CALL_COUNT ? string(node, "%s", calls[i]) : string(node, "function_%u", i);
        OTF2_GlobalDefWriter_WriteRegion(out, i, name, name, 0, OTF2_REGION_ROLE_FUNCTION,
                                         i < CALL_COUNT ? OTF2_PARADIGM_MPI : OTF2_PARADIGM_SAMPLING, 0, 0, 0,
                                         0);
    }
    for (uint32_t i = 0; i < CALL_COUNT + CONTEXTS; i++)
        OTF2_GlobalDefWriter_WriteCallingContext(
            out, i, i < CALL_COUNT ? i : CALL_COUNT + i % FUNCTIONS, OTF2_UNDEFINED_SOURCE_CODE_LOCATION,
            i <= CALL_COUNT ? OTF2_UNDEFINED_CALLING_CONTEXT : CALL_COUNT + (i - CALL_COUNT - 1) / CALLEES);
    OTF2_GlobalDefWriter_WriteInterruptGenerator(out, 0, string(node, "cpu-clock"),
                                                 OTF2_INTERRUPT_GENERATOR_MODE_TIME, OTF2_BASE_DECIMAL, -9,
                                                 PERIOD_NS);
}

/* As in a recording, every rank of another node has a placeholder. */
static void define_ranks(struct node *node)
{
    OTF2_GlobalDefWriter *out = node->sink.definitions;
    OTF2_StringRef keys[] = {string(node, "rank"), string(node, "mpi_job"), string(node, "placeholder")};
    uint64_t *members = g_new(uint64_t, node->world_size);
    for (uint32_t rank = 0; rank < node->world_size; rank++) {
        bool is_here = rank / RANKS_PER_NODE == node->number;
        OTF2_StringRef name = string(node, "rank %u", rank);
        const uint32_t values[] = {rank, 0, 1};
        OTF2_GlobalDefWriter_WriteLocationGroup(out, rank, name, OTF2_LOCATION_GROUP_TYPE_PROCESS,
                                                is_here ? HOST_NODE : ELSEWHERE_NODE,
                                                OTF2_UNDEFINED_LOCATION_GROUP);
        for (size_t i = 0; i < G_N_ELEMENTS(keys) - is_here; i++)
            OTF2_GlobalDefWriter_WriteLocationGroupProperty(out, rank, keys[i], OTF2_TYPE_UINT32,
                                                            (OTF2_AttributeValue){.uint32 = values[i]});
        OTF2_GlobalDefWriter_WriteLocation(out, rank, name, OTF2_LOCATION_TYPE_CPU_THREAD,
                                           is_here ? node->event_counts[rank % RANKS_PER_NODE] : 0, rank);
        members[rank] = rank;
    }
    OTF2_StringRef job = string(node, "job");
    OTF2_GlobalDefWriter_WriteGroup(out, GLOBAL_RANKS_GROUP, job, OTF2_GROUP_TYPE_COMM_LOCATIONS,
                                    OTF2_PARADIGM_MPI, 0, node->world_size, members);
    OTF2_GlobalDefWriter_WriteGroup(out, WORLD_GROUP, job, OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI, 0,
                                    node->world_size, members);
    g_free(members);
    OTF2_GlobalDefWriter_WriteComm(out, 0, string(node, "MPI_COMM_WORLD"), WORLD_GROUP, OTF2_UNDEFINED_COMM,
                                   0);
}

static void write_node(struct node *node, const char *folder)
{
    if (g_mkdir_with_parents(folder, 0700) != 0)
        err(1, "%s", folder);
    sink_open(&node->sink, folder, node->world_size);
    OTF2_Archive_SetProperty(node->sink.archive, "BPFTRACE_OTF2::FORMAT", "1", false);
    for (uint32_t i = 0; i < RANKS_PER_NODE; i++)
        node->event_counts[i] = write_rank(node, node->number * RANKS_PER_NODE + i);
    OTF2_GlobalDefWriter *out = node->sink.definitions;
    uint64_t date = 1800000000 * NS_PER_S + g_rand_int_range(node->random, 0, 50) * NS_PER_MS;
    OTF2_GlobalDefWriter_WriteClockProperties(out, NS_PER_S, 0, tick(node, round_start(node->rounds)), date);
    string(node, "%s", "");
    OTF2_StringRef host = string(node, "node%u", node->number);
    OTF2_GlobalDefWriter_WriteSystemTreeNode(out, HOST_NODE, host, string(node, "host"),
                                             OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    OTF2_GlobalDefWriter_WriteSystemTreeNodeDomain(out, HOST_NODE, OTF2_SYSTEM_TREE_DOMAIN_SHARED_MEMORY);
    OTF2_StringRef elsewhere = string(node, "elsewhere");
    OTF2_GlobalDefWriter_WriteSystemTreeNode(out, ELSEWHERE_NODE, elsewhere, elsewhere,
                                             OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    define_code(node);
    define_ranks(node);
    sink_close(&node->sink);
}

int main(int argc, char **argv)
{
    uint32_t count = argc == 4 ? strtoul(argv[2], NULL, 10) : 0;
    if (count < 2)
        errx(2, "usage: make_nodes DIR NODES EVENTS");
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (uint32_t number = 0; number < count; number++) {
        struct node node = {.random = random, .number = number, .world_size = count * RANKS_PER_NODE};
        node.rounds = MAX(strtoull(argv[3], NULL, 10) / node.world_size / EVENTS_PER_ROUND, 2);
        node.rate = 1 + g_rand_double_range(random, -50e-6, 50e-6);
        g_autofree char *folder = g_strdup_printf("%s/node%u", argv[1], number);
        write_node(&node, folder);
    }
    return 0;
}

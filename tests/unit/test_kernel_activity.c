/* Journals of block requests, interrupts and idle states, as their views show them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/tree.h"
#include "base/units.h"
#include "drafts.h"
#include "features/block/feature.h"
#include "features/cpu_activity/feature.h"
#include "format/block_io.h"
#include "format/cpu_activity.h"
#include "report/view.h"

/* Microseconds since the start. */
#define AT(time) (DRAFT_START + (time)*NS_PER_US)

enum {
    JOB = 10,
    NEXT_JOB = 11,
    END = 100000,
    TIMER = 0,
    NET_RX = 3,
    ETHERNET = 40,
    C1 = 1,
    C3 = 2,
    C6 = 3,
    HANDLER = 0x9000,
};

struct fixture {
    struct draft draft;
    char *folder;
    bool written;
};

static int begin(void **state)
{
    struct fixture *fixture = *state = g_new0(struct fixture, 1);
    struct draft *draft = &fixture->draft;
    fixture->folder = g_dir_make_tmp(NULL, NULL);
    draft_begin(draft, true);
    DRAFT_ADD(draft, STREAM_SESSION, 0, .kind = ENTRY_BLOCK_DEVICE);
    DRAFT_ADD(draft, STREAM_SESSION, 0, .kind = ENTRY_IRQ_NAME, ENTRY_FIELDS(IRQ_VECTOR, TIMER),
              .texts = {"timer"});
    DRAFT_ADD(draft, STREAM_SESSION, 0, .kind = ENTRY_IRQ_NAME, ENTRY_FIELDS(IRQ_SOFT, NET_RX),
              .texts = {"NET_RX"});
    static const struct {
        const char *name;
        uint64_t residency_us;
    } states[] = {[C1] = {"C1", 2}, [C3] = {"C3", 100}, [C6] = {"C6", 5000}};
    for (uint64_t cpu = 0; cpu < DRAFT_CPUS; cpu++)
        for (uint64_t i = C1; i <= C6; i++)
            DRAFT_ADD(draft, STREAM_SESSION, 0, .kind = ENTRY_IDLE_STATE,
                      ENTRY_FIELDS(cpu, i, states[i].residency_us * NS_PER_US, cpu == 1 && i == C6),
                      .texts = {states[i].name});
    draft_thread(draft, 0, JOB, JOB, 0);
    draft_thread(draft, 0, NEXT_JOB, NEXT_JOB, 0);
    return 0;
}

static int end(void **state)
{
    struct fixture *fixture = *state;
    tree_remove(fixture->folder);
    g_free(fixture->folder);
    g_free(fixture);
    return 0;
}

static void append_cell(GString *text, const struct column *column, const struct cell *cell)
{
    if (!cell->filled)
        g_string_append(text, "-");
    else if (column_is_text(column))
        g_string_append(text, cell->text);
    else
        g_string_append_printf(text, "%.7g",
                               column->type == COLUMN_INTEGER ? (double)cell->integer : cell->real);
}

static char *view_text(struct fixture *fixture, const struct view *view, const char *by,
                       struct time_range range)
{
    if (!fixture->written) {
        struct conversion conversion;
        draft_convert(&fixture->draft, AT(END), &conversion);
        assert_true(conversion_write(&conversion, fixture->folder, NULL));
        conversion_clear(&conversion);
        fixture->written = true;
    }
    struct reader *reader = reader_open(fixture->folder, NULL);
    assert_non_null(reader);
    struct view_options options = {.range = range, .by = by};
    assert_true(view_complete_options(view, &options, NULL));
    struct table *table = view->compute(reader, &options, NULL);
    assert_non_null(table);
    GString *text = g_string_new(NULL);
    for (guint row = 0; row < table->rows->len; row++)
        for (size_t i = 0; i < table->column_count; i++) {
            append_cell(text, &table->columns[i], (const struct cell *)table->rows->pdata[row] + i);
            g_string_append_c(text, i + 1 < table->column_count ? ',' : '\n');
        }
    table_free(table);
    reader_close(reader);
    return g_string_free(text, FALSE);
}

static void assert_view(struct fixture *fixture, const struct view *view, const char *by,
                        const char *expected)
{
    g_autofree char *text = view_text(fixture, view, by, WHOLE_ARCHIVE);
    assert_string_equal(text, expected);
}

static void issue(struct fixture *fixture, uint64_t time, uint64_t request, enum block_issuer issuer)
{
    DRAFT_ADD(&fixture->draft, STREAM_BLOCK, 0, .kind = ENTRY_BLOCK_ISSUE, .time = AT(time),
              ENTRY_FIELDS(request, BLOCK_WRITE, 8192, 64, issuer, JOB, 5000), .texts = {"sda"});
}

static void complete(struct fixture *fixture, uint64_t time, uint64_t request, enum block_outcome outcome,
                     uint64_t bytes)
{
    DRAFT_ADD(&fixture->draft, STREAM_BLOCK, 1, .kind = ENTRY_BLOCK_COMPLETE, .time = AT(time),
              ENTRY_FIELDS(request, outcome, bytes));
}

static void change(struct fixture *fixture, uint64_t time, uint32_t cpu, uint64_t from, uint64_t to)
{
    DRAFT_ADD(&fixture->draft, STREAM_IDLE, cpu, .kind = ENTRY_IDLE, .time = AT(time),
              ENTRY_FIELDS(from, to));
}

static void interrupt(struct fixture *fixture, uint64_t time, uint32_t cpu, enum irq_class class,
                      uint64_t number, enum irq_step step, uint64_t tid)
{
    DRAFT_ADD(&fixture->draft, STREAM_IRQ, cpu, .kind = ENTRY_IRQ, .time = AT(time),
              ENTRY_FIELDS(class, number, step, tid), .texts = {class == IRQ_OF_DEVICE ? "eth0" : NULL});
}

static void frequency(struct fixture *fixture, uint64_t time, uint64_t cpu, uint64_t megahertz)
{
    DRAFT_ADD(&fixture->draft, STREAM_IDLE, 1, .kind = ENTRY_FREQUENCY, .time = AT(time),
              ENTRY_FIELDS(cpu, megahertz * 1000));
}

static void test_a_requeued_request_that_completes_in_parts_is_one(void **state)
{
    issue(*state, 100, 1, ISSUER_THREAD);
    complete(*state, 110, 1, BLOCK_REQUEUED, 0);
    issue(*state, 120, 1, ISSUER_THREAD);
    complete(*state, 130, 1, BLOCK_PARTLY_DONE, 4096);
    issue(*state, 140, 1, ISSUER_THREAD);
    complete(*state, 150, 1, BLOCK_DONE, 4096);
    complete(*state, 160, 1, BLOCK_DONE, 0);
    assert_view(*state, &block_view, "request", "0.0001,sda,write,64,8192,50,5,10,job,0\n");
}

static void test_a_request_outlives_its_issuer_and_a_lost_completion_makes_no_latency(void **state)
{
    struct fixture *fixture = *state;
    issue(fixture, 10, 1, ISSUER_WRITEBACK);
    draft_exit(&fixture->draft, AT(50), JOB, 0);
    issue(fixture, 1000, 1, ISSUER_THREAD);
    complete(fixture, 1020, 1, BLOCK_DONE, 8192);
    assert_view(fixture, &block_view, "process",
                "10,job,sda,write,1,8192,2e-05,20,20,20,20,5,0\n-,[writeback],sda,write,1,0,0,-,-,-,-,5,0\n");
}

static void test_an_interrupts_time_leaves_out_those_inside_it(void **state)
{
    interrupt(*state, 5, 0, IRQ_VECTOR, TIMER, IRQ_LEFT, 0);
    interrupt(*state, 100, 0, IRQ_SOFT, NET_RX, IRQ_ENTERED, JOB);
    interrupt(*state, 110, 0, IRQ_OF_DEVICE, ETHERNET, IRQ_ENTERED, JOB);
    interrupt(*state, 140, 0, IRQ_OF_DEVICE, ETHERNET, IRQ_LEFT, 0);
    interrupt(*state, 200, 0, IRQ_SOFT, NET_RX, IRQ_LEFT, 0);
    interrupt(*state, 300, 1, IRQ_VECTOR, TIMER, IRQ_ENTERED, TID_OTHER);
    interrupt(*state, 302, 1, IRQ_VECTOR, TIMER, IRQ_LEFT, 0);
    assert_view(*state, &irq_view, "task",
                "job (10),NET_RX,soft,-,1,7e-05,70,70\njob (10),eth0,hard,40,1,3e-05,30,30\n"
                "[other],timer,hard,-,1,2e-06,2,2\n");
}

static void test_a_long_shallow_period_has_its_neighbours_and_its_cause(void **state)
{
    struct fixture *fixture = *state;
    draft_switch(&fixture->draft, AT(10), 0, JOB, TID_IDLE, STATE_SLEEPING);
    /* Too short to matter; then as deep as pays. */
    change(fixture, 20, 0, CPU_AWAKE, C1);
    change(fixture, 900, 0, C1, CPU_AWAKE);
    change(fixture, 1000, 0, CPU_AWAKE, C3);
    change(fixture, 5999, 0, C3, CPU_AWAKE);
    /* Its cause shows after its end, and after a change of frequency. */
    change(fixture, 6000, 0, CPU_AWAKE, C1);
    change(fixture, 11000, 0, C1, CPU_AWAKE);
    frequency(fixture, 11001, 0, 1000);
    interrupt(fixture, 11002, 0, IRQ_OF_DEVICE, ETHERNET, IRQ_ENDED_IDLE, TID_IDLE);
    draft_switch(&fixture->draft, AT(11010), 0, TID_IDLE, NEXT_JOB, STATE_RUNNABLE);
    draft_switch(&fixture->draft, AT(12000), 0, NEXT_JOB, TID_IDLE, STATE_SLEEPING);
    change(fixture, 13000, 0, CPU_AWAKE, C1);
    change(fixture, 15000, 0, C1, CPU_AWAKE);
    draft_switch(&fixture->draft, AT(15010), 0, TID_IDLE, TID_OTHER, STATE_RUNNABLE);
    assert_view(
        fixture, &idle_view, "period",
        "0,0.006,0.005,C1,C6,0,job (10),eth0,job (11)\n0,0.013,0.002,C1,C3,0,job (11),[wake-up],[other]\n");
    assert_view(fixture, &idle_view, "cause",
                "0,[unknown],2,20,2939.5,0\n0,eth0,1,10,5000,1\n0,[wake-up],1,10,2000,1\n");
}

static void test_a_disabled_state_is_named_only_when_no_other_is_deeper(void **state)
{
    change(*state, 1000, 1, CPU_AWAKE, C1);
    interrupt(*state, 20000, 1, IRQ_VECTOR, TIMER, IRQ_ENTERED, TID_IDLE);
    interrupt(*state, 20500, 1, IRQ_VECTOR, TIMER, IRQ_LEFT, 0);
    change(*state, 21000, 1, C1, CPU_AWAKE);
    change(*state, 30000, 1, CPU_AWAKE, C3);
    assert_view(*state, &idle_view, "period", "1,0.03,0.07,C3,C6,1,-,-,-\n1,0.001,0.02,C1,C3,0,-,timer,-\n");
}

static void test_a_cpu_may_sleep_through_the_start_or_all_along(void **state)
{
    struct fixture *fixture = *state;
    DRAFT_ADD(&fixture->draft, STREAM_IDLE, 1, .kind = ENTRY_IDLE, ENTRY_FIELDS(0, C3, 1 + 1));
    frequency(fixture, 0, 0, 1000);
    frequency(fixture, 20000, 0, 3000);
    change(fixture, 40000, 0, C6, CPU_AWAKE);
    assert_view(
        fixture, &idle_view, "state",
        "0,[awake],0.06,60,-,-,3000,-,-\n0,C6,0.04,40,1,40000,2000,0,0\n1,C3,0.1,100,1,100000,-,1,0.1\n");
    g_autofree char *text =
        view_text(fixture, &idle_view, "frequency", (struct time_range){10 * NS_PER_MS, 50 * NS_PER_MS});
    assert_string_equal(text, "0,3000,0.03,75,0.01\n0,1000,0.01,25,0\n");
}

struct balance {
    const struct trace_context *entered[ACTIVITIES_MAX + 2];
    unsigned depth;
    unsigned samples;
};

static void assert_inside(const struct balance *balance, const struct trace_context *context)
{
    while (context && context != balance->entered[balance->depth])
        context = context->parent;
    assert_ptr_equal(context, balance->entered[balance->depth]);
}

static void on_enter(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_context *context)
{
    struct balance *balance = self;
    assert_ptr_equal(context->parent, balance->entered[balance->depth]);
    assert_true(++balance->depth < G_N_ELEMENTS(balance->entered));
    balance->entered[balance->depth] = context;
}

static void on_leave(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_context *context)
{
    struct balance *balance = self;
    assert_ptr_equal(context, balance->entered[balance->depth--]);
}

static void on_sample(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_context *context,
                      G_GNUC_UNUSED const struct trace_generator *generator, G_GNUC_UNUSED double weight)
{
    assert_inside(self, context);
    ((struct balance *)self)->samples++;
}

static void on_location(void *self, G_GNUC_UNUSED const struct trace_location *location)
{
    assert_int_equal(((struct balance *)self)->depth, 0);
}

static void test_records_in_any_order_leave_the_cpus_balanced_and_nested(void **state)
{
    struct fixture *fixture = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    static const uint32_t tids[] = {TID_IDLE, TID_IDLE, JOB, TID_OTHER};
    /* An idle CPU's samples are kept only when they are of an interrupt. */
    DRAFT_ADD(&fixture->draft, STREAM_SYMBOLS, 0, .kind = ENTRY_SYMBOL,
              ENTRY_FIELDS(BINARY_ID_KERNEL, zigzag_encode(HANDLER), 1), .texts = {"handle_softirqs"});
    for (uint64_t time = 1; time < END; time += 5) {
        uint32_t bits = g_rand_int(random);
        uint32_t cpu = bits & 1;
        uint32_t first = bits >> 8 & 3;
        uint32_t second = bits >> 12 & 15;
        uint32_t kind = bits >> 16 & 15;
        if (kind < 9)
            interrupt(fixture, time, cpu, first, second, (bits >> 20) % 3, tids[first]);
        else if (kind < 12)
            change(fixture, time, cpu, second, first);
        else if (kind == 12)
            draft_switch(&fixture->draft, AT(time), cpu, tids[first], tids[second % 4], STATE_SLEEPING);
        else if (kind == 13)
            frequency(fixture, time, first, second);
        else
            draft_sample(&fixture->draft, AT(time), cpu, TID_IDLE, HANDLER);
    }
    g_free(view_text(fixture, &idle_view, "state", WHOLE_ARCHIVE));
    struct reader *reader = reader_open(fixture->folder, NULL);
    struct balance balance = {0};
    assert_true(reader_visit(
        reader,
        &(struct trace_visitor){
            .location_begin = on_location, .enter = on_enter, .leave = on_leave, .sample = on_sample},
        &balance, NULL));
    assert_int_equal(balance.depth, 0);
    assert_true(balance.samples > 100);
    reader_close(reader);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_requeued_request_that_completes_in_parts_is_one),
        TEST(test_a_request_outlives_its_issuer_and_a_lost_completion_makes_no_latency),
        TEST(test_an_interrupts_time_leaves_out_those_inside_it),
        TEST(test_a_long_shallow_period_has_its_neighbours_and_its_cause),
        TEST(test_a_disabled_state_is_named_only_when_no_other_is_deeper),
        TEST(test_a_cpu_may_sleep_through_the_start_or_all_along),
        TEST(test_records_in_any_order_leave_the_cpus_balanced_and_nested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "tools/html/call_tree.h"

enum {
    KEYS = 40,
    OTHER_KEY = KEYS,
    BUDGET = 3000,
    PIECES = 100000,
};

struct totals {
    double amounts[KEYS + 1];
    uint64_t counts[KEYS + 1];
    double all;
};

static void count_piece(struct totals *totals, const struct piece *piece)
{
    totals->amounts[piece->key] += piece->amount;
    totals->counts[piece->key] += piece->count;
    totals->all += piece->amount;
}

static struct totals total_of(const struct lane *lane)
{
    struct totals totals = {0};
    for (size_t i = 0; i < lane->length; i++) {
        assert_true(i == 0 || lane->pieces[i - 1].start <= lane->pieces[i].start);
        count_piece(&totals, &lane->pieces[i]);
    }
    return totals;
}

static void sums_keep_every_total_within_the_budget(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct lane_pool *pool = lane_pool_new(BUDGET, OTHER_KEY);
    struct lane *ordered = lane_new(pool, MERGE_BY_KEY), *shuffled = lane_new(pool, MERGE_BY_KEY);
    struct totals truth = {0};
    for (uint64_t i = 0, time = 0; i < PIECES; i++) {
        uint64_t length = g_rand_int_range(random, 0, 1 << g_rand_int_range(random, 1, 20));
        struct piece piece = piece_of_span(time, time + length, g_rand_int_range(random, 0, KEYS));
        count_piece(&truth, &piece);
        lane_add(ordered, piece);
        uint64_t anywhere = g_rand_int(random);
        lane_add(shuffled, piece_of_span(anywhere, anywhere + length, piece.key));
        time += length;
        assert_true(lane_pool_length(pool) <= (size_t)2 * BUDGET);
    }
    lane_pool_fit(pool, BUDGET);
    assert_int_equal(lane_pool_length(pool), ordered->length + shuffled->length);
    assert_in_range(lane_pool_length(pool), BUDGET / 4, BUDGET);
    struct totals sums[] = {total_of(ordered), total_of(shuffled)};
    assert_memory_equal(&sums[0], &truth, sizeof truth);
    assert_memory_equal(&sums[1], &truth, sizeof truth);
    lane_pool_free(pool);
}

static void long_spans_and_small_lanes_stay_exact(void **state G_GNUC_UNUSED)
{
    struct lane_pool *pool = lane_pool_new(BUDGET, OTHER_KEY);
    struct lane *small = lane_new(pool, MERGE_BY_KEY), *busy = lane_new(pool, MERGE_BY_KEY);
    const struct piece hang = piece_of_span(PIECES, (uint64_t)2 * PIECES, 1);
    for (uint64_t time = 0; time < 100; time++)
        lane_add(small, piece_of_span(time, time + 1, 0));
    for (uint64_t time = 0; time < PIECES; time++)
        lane_add(busy, piece_of_span(time, time + 1, time % 2));
    lane_add(busy, hang);
    lane_pool_fit(pool, BUDGET);
    assert_int_equal(small->length, 100);
    assert_int_equal(small->grain_ns, 0);
    assert_true(busy->grain_ns > 0);
    assert_memory_equal(&busy->pieces[busy->length - 1], &hang, sizeof hang);
    lane_pool_free(pool);
}

/* Keeping every other sample would see only one of the keys. */
static void drawn_samples_keep_the_weight_and_the_shares(void **state G_GNUC_UNUSED)
{
    struct lane_pool *pool = lane_pool_new(BUDGET, OTHER_KEY);
    struct lane *lane = lane_new(pool, MERGE_BY_LOT);
    for (uint64_t time = 0; time < PIECES; time++)
        lane_add(lane, (struct piece){time, time, time % 2 ? 3 : 1, time % 2, .count = 1});
    lane_pool_fit(pool, BUDGET);
    struct totals totals = total_of(lane);
    assert_true(lane->length <= BUDGET);
    assert_int_equal(totals.all, 2 * PIECES);
    assert_int_equal(totals.counts[0] + totals.counts[1], PIECES);
    assert_in_range(100 * totals.amounts[1] / totals.all, 70, 80);
    lane_pool_free(pool);
}

static void many_keys_in_a_cell_become_one_and_keep_their_time(void **state G_GNUC_UNUSED)
{
    struct lane_pool *pool = lane_pool_new(BUDGET, OTHER_KEY);
    struct lane *lane = lane_new(pool, MERGE_BY_FEW_KEYS);
    for (uint64_t time = 0; time < PIECES; time++)
        lane_add(lane, piece_of_span(time, time + 1, time % KEYS));
    lane_pool_fit(pool, BUDGET);
    struct totals totals = total_of(lane);
    assert_int_equal(totals.all, PIECES);
    assert_true(totals.counts[OTHER_KEY] > 0);
    lane_pool_free(pool);
}

static const struct function_total *function_named(const struct call_tree *tree, const struct model *model,
                                                   const char *name)
{
    for (guint i = 0; i < tree->functions->len; i++) {
        const struct function_total *function = &g_array_index(tree->functions, struct function_total, i);
        if (g_str_equal(labels_at(model->labels, function->label)->name, name))
            return function;
    }
    return NULL;
}

/* One function recurses 1,000 deep, and calls `leaf` at each depth. Each leaf has one sample. */
static void a_cut_tree_keeps_the_totals_of_functions(void **state G_GNUC_UNUSED)
{
    enum {
        DEPTH = 1000,
        MOST_NODES = 100
    };
    static struct trace_region regions[] = {{.index = 0, .name = "recurse", .binary = "a"},
                                            {.index = 1, .name = "leaf", .binary = "a"}};
    static struct trace_context contexts[2 * DEPTH];
    static struct sampled sampled[2 * DEPTH];
    for (size_t i = 0; i < DEPTH; i++) {
        contexts[2 * i] =
            (struct trace_context){.region = &regions[0], .parent = i ? &contexts[2 * i - 2] : NULL};
        contexts[2 * i + 1] = (struct trace_context){.region = &regions[1], .parent = &contexts[2 * i]};
        sampled[2 * i + 1] = (struct sampled){5, 1};
    }
    g_autoptr(GPtrArray) region_list = g_ptr_array_new();
    g_ptr_array_add(region_list, &regions[0]);
    g_ptr_array_add(region_list, &regions[1]);
    struct trace trace = {.regions = region_list, .contexts = contexts, .context_count = 2 * DEPTH};
    struct model model = {.trace = &trace, .labels = labels_new(&trace), .sampled = sampled};

    struct call_tree *tree = call_tree_new(&model, MOST_NODES);
    assert_true(tree->rare_below > 1 && tree->nodes->len <= MOST_NODES + 2);
    double weight = 0;
    for (guint i = 0; i < tree->nodes->len; i++)
        weight += g_array_index(tree->nodes, struct call_node, i).self.weight;
    assert_int_equal(weight, 5 * DEPTH);
    assert_int_equal(g_array_index(tree->nodes, struct call_node, tree->node_of_context[2 * DEPTH - 1]).label,
                     LABEL_RARE);
    call_tree_free(tree);

    tree = call_tree_new(&model, DEPTH);
    assert_true(tree->rare_below > 1);
    assert_int_equal(function_named(tree, &model, "leaf")->self.weight, 5 * DEPTH);
    assert_int_equal(function_named(tree, &model, "recurse")->total.weight, 5 * DEPTH);
    assert_int_equal(function_named(tree, &model, "recurse")->self.count, 0);
    call_tree_free(tree);
    labels_free(model.labels);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_keep_every_total_within_the_budget),
        cmocka_unit_test(long_spans_and_small_lanes_stay_exact),
        cmocka_unit_test(drawn_samples_keep_the_weight_and_the_shares),
        cmocka_unit_test(many_keys_in_a_cell_become_one_and_keep_their_time),
        cmocka_unit_test(a_cut_tree_keeps_the_totals_of_functions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

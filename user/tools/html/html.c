#include "tools/html/html.h"

#include <string.h>

#include "base/message.h"
#include "tools/advice/feature.h"
#include "tools/html/assets.h"
#include "tools/html/collect.h"
#include "tools/html/encode.h"

enum {
    SHA256_BYTES = 32,
    SMALLEST_BUDGET = 1000,
};

struct html_limits {
    struct page_budget budget;
    size_t bytes;
};

static void allow_by_hash(GString *out, const char *kind, const char *text)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const uint8_t *)text, (gssize)strlen(text));
    uint8_t digest[SHA256_BYTES];
    gsize size = sizeof digest;
    g_checksum_get_digest(checksum, digest, &size);
    g_autofree char *hash = g_base64_encode(digest, size);
    g_string_append_printf(out, "; %s-src 'sha256-%s'", kind, hash);
}

/* The policy lets the browser run our own script and style, and load nothing. */
static GString *begin_page(void)
{
    GString *out = g_string_new("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                                "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'");
    allow_by_hash(out, "style", html_style);
    allow_by_hash(out, "script", html_script);
    g_string_append_printf(out,
                           "\">\n<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                           "<title>" PROGRAM_NAME " report</title>\n<style>%s</style>\n</head>\n<body>\n%s",
                           html_style, html_body);
    return out;
}

static GString *write_page(struct model *model, const struct table *advice, struct page_budget budget)
{
    lane_pool_fit(model->sample_pool, budget.samples);
    lane_pool_fit(model->pool, budget.pieces);
    struct call_tree *tree = call_tree_new(model, budget.nodes);
    struct used_labels used = {g_new0(uint32_t, labels_count(model->labels)),
                               g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    GString *out = begin_page();
    g_string_append(out, "<script id=\"numbers\" type=\"application/octet-stream\">");
    encode_numbers(out, model, tree, &used);
    g_string_append(out, "</script>\n<script id=\"facts\" type=\"application/json\">");
    encode_facts(out, model, tree, &used, advice);
    g_string_append_printf(out, "</script>\n<script>%s</script>\n</body>\n</html>\n", html_script);
    g_free(used.numbers);
    g_array_unref(used.keys);
    call_tree_free(tree);
    return out;
}

static GString *write_page_that_fits(struct model *model, const struct table *advice,
                                     const struct html_limits *limits)
{
    struct page_budget budget = limits->budget;
    for (;;) {
        GString *page = write_page(model, advice, budget);
        if (page->len <= limits->bytes)
            return page;
        if (budget.pieces < SMALLEST_BUDGET) {
            message_warning("the page takes %zu MB even with the least detail, and may be slow to open.\n"
                            "Choose fewer processes, ranks or hosts, or a shorter time.",
                            page->len / 1000000);
            return page;
        }
        double share = 0.8 * (double)limits->bytes / (double)page->len;
        budget = (struct page_budget){(size_t)(share * (double)budget.samples),
                                      (size_t)(share * (double)budget.pieces),
                                      (size_t)(share * (double)budget.nodes)};
        g_string_free(page, TRUE);
    }
}

/* The page is of use without advice too, and then says why it has none. */
static struct table *ask_advice(struct reader *reader, struct time_range range)
{
    g_autoptr(GError) error = NULL;
    struct table *advice = advice_view.compute(reader, &(struct view_options){.range = range}, &error);
    if (advice)
        return advice;
    message_warning("the page has no advice: %s", error->message);
    advice = table_new(&(struct column){"finding", COLUMN_TEXT}, 1);
    advice->caption = g_strdelimit(g_strdup_printf("None could be given: %s", error->message), "\n", ' ');
    return advice;
}

GString *html_report(struct reader *reader, const struct view_options *options, GError **error)
{
    /* Beyond these a slow laptop needs more than a second to unpack the page. */
    static const struct html_limits limits = {{.samples = 700000, .pieces = 1200000, .nodes = 400000},
                                              19000000};
    struct model *model = model_new(reader, options->range, limits.budget);
    GString *page = NULL;
    if (collect_events(reader, model, error) && collect_messages(reader, model, error)) {
        struct table *advice = ask_advice(reader, options->range);
        page = write_page_that_fits(model, advice, &limits);
        table_free(advice);
    }
    model_free(model);
    return page;
}

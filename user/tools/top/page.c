#include "tools/top/page.h"

#include <stdlib.h>

#include "report/output/formats.h"
#include "tools/top/demangler.h"

const char *const top_view_names[] = {"functions", "threads", NULL};
const char *const top_order_names[] = {"self", "total", "time", "cpu", "wait", "switches", NULL};

enum {
    ORDERS = G_N_ELEMENTS(top_order_names) - 1,
    NAME_COLUMN = 0,
    COLUMNS_MOST = MAX((int)FUNCTIONS_COLUMNS, (int)THREADS_COLUMNS),
};

/* 0 where the view has no such order. */
static const size_t sorted_columns[TOP_VIEWS][ORDERS] = {
    [TOP_FUNCTIONS] = {[ORDER_SELF] = FUNCTIONS_SELF_PCT,
                       [ORDER_TOTAL] = FUNCTIONS_TOTAL_PCT,
                       [ORDER_TIME] = FUNCTIONS_SELF_EVER},
    [TOP_THREADS] = {[ORDER_TIME] = THREADS_CPU_S,
                     [ORDER_CPU] = THREADS_CPU_PCT,
                     [ORDER_WAIT] = THREADS_WAIT_PCT,
                     [ORDER_SWITCHES] = THREADS_SWITCHES},
};

/* So that equal rows keep their places from one interval to the next. The least important comes first. */
static const size_t tie_breakers[TOP_VIEWS][3] = {
    [TOP_FUNCTIONS] = {FUNCTIONS_FUNCTION, FUNCTIONS_SELF_EVER, FUNCTIONS_TOTAL_PCT},
    [TOP_THREADS] = {THREADS_TID, THREADS_CPU_S, THREADS_CPU_PCT},
};

void page_set_order(struct page *page, enum top_order order)
{
    for (int view = 0; view < TOP_VIEWS; view++)
        if (sorted_columns[view][order])
            page->orders[view] = order;
}

void page_next_order(struct page *page)
{
    enum top_order *order = &page->orders[page->view];
    do
        *order = (*order + 1) % ORDERS;
    while (!sorted_columns[page->view][*order]);
}

static size_t sorted_column(const struct page *page)
{
    return sorted_columns[page->view][page->orders[page->view]];
}

const char *page_sorted_column(const struct page *page, const struct picture *picture)
{
    return picture->tables[page->view]->columns[sorted_column(page)].name;
}

static struct table *excerpt(const struct table *all, size_t first, size_t count)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < count; i++) {
        const struct cell *name = &((const struct cell *)all->rows->pdata[first + i])[NAME_COLUMN];
        g_ptr_array_add(names, g_strdup(name->filled ? name->text : ""));
    }
    demangle_all(names);
    struct table *table = table_new(all->columns, all->column_count);
    for (size_t i = 0; i < count; i++) {
        struct cell cells[COLUMNS_MOST];
        memcpy(cells, all->rows->pdata[first + i], all->column_count * sizeof *cells);
        cells[NAME_COLUMN].text = names->pdata[i];
        table_add_row(table, cells);
    }
    return table;
}

char *page_render(struct page *page, const struct picture *picture, size_t rows)
{
    struct table *all = picture->tables[page->view];
    for (size_t i = 0; i < G_N_ELEMENTS(*tie_breakers); i++)
        table_sort(all, tie_breakers[page->view][i]);
    table_sort(all, sorted_column(page));
    rows = MIN(rows, all->rows->len);
    page->first_row = MIN(page->first_row, all->rows->len - rows);
    struct table *shown = excerpt(all, page->first_row, rows);
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    text_format.print(out, shown, rows);
    fclose(out);
    table_free(shown);
    return text;
}

/* A picture as lines of text, in the order and at the place that the user chose. */
#pragma once

#include "tools/top/tables.h"

extern const char *const top_view_names[];

enum top_order {
    ORDER_SELF,
    ORDER_TOTAL,
    ORDER_TIME,
    ORDER_CPU,
    ORDER_WAIT,
    ORDER_SWITCHES,
};

extern const char *const top_order_names[];

struct page {
    enum top_view view;
    enum top_order orders[TOP_VIEWS];
    size_t first_row;
};

#define PAGE_INIT ((struct page){.orders = {[TOP_FUNCTIONS] = ORDER_SELF, [TOP_THREADS] = ORDER_CPU}})

/* In each view that has it. */
void page_set_order(struct page *page, enum top_order order);
void page_next_order(struct page *page);
const char *page_sorted_column(const struct page *page, const struct picture *picture);

/* The heading and up to `rows` rows, as printable lines. Sorts the table, and keeps first_row within it. */
char *page_render(struct page *page, const struct picture *picture, size_t rows);

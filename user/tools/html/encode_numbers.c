#include <math.h>
#include <zlib.h>

#include "base/varint.h"
#include "tools/html/encode.h"

/* In the two low bits of a piece's key. It says which fields follow. */
enum form {
    FORM_SPAN,      /* gap and length; one occurrence that fills them */
    FORM_FULL,      /* gap, length, amount, and twice the count plus `is_sum` */
    FORM_SAME_TIME, /* amount and count */
    FORM_SAME_SIZE, /* gap and length; the amount and count of the piece before */
};

enum {
    FORMS = 4,
    DEFLATE_LEVEL = 3
};

/* JavaScript's numbers are whole up to 2^53. */
#define LARGEST_AMOUNT 0x1p51

struct encoder {
    GString *bytes;
    const struct call_tree *tree;
    struct used_labels *used;
};

static void put(struct encoder *encoder, uint64_t value)
{
    uint8_t bytes[VARINT_MAX];
    for (const uint8_t *at = bytes, *end = varint_put(bytes, value); at < end; at++)
        g_string_append_c(encoder->bytes, (char)*at);
}

/* Whole numbers are the rule. The lowest bit is the sign, and a negative zero says that a double follows. */
static void put_amount(struct encoder *encoder, double amount)
{
    if (fabs(amount) < LARGEST_AMOUNT && amount == floor(amount)) {
        put(encoder, (uint64_t)fabs(amount) * 2 + (amount < 0));
        return;
    }
    put(encoder, 1);
    g_string_append_len(encoder->bytes, (const char *)&amount, sizeof amount);
}

static uint32_t number_label(struct encoder *encoder, uint32_t key)
{
    struct used_labels *used = encoder->used;
    if (!used->numbers[key]) {
        g_array_append_val(used->keys, key);
        used->numbers[key] = used->keys->len;
    }
    return used->numbers[key] - 1;
}

static uint32_t number_node(struct encoder *encoder, uint32_t context)
{
    return encoder->tree->node_of_context[context];
}

static enum form form_of(const struct piece *piece, const struct piece *before)
{
    if (piece->count == 1 && !piece->is_sum && piece->amount == (double)(piece->end - piece->start))
        return FORM_SPAN;
    if (piece->start == before->start && piece->end == before->end)
        return FORM_SAME_TIME;
    return piece->amount == before->amount && piece->count == before->count && piece->is_sum == before->is_sum
               ? FORM_SAME_SIZE
               : FORM_FULL;
}

/* `number` may be NULL, for keys that stay as they are. */
static void put_lane(struct encoder *encoder, const struct lane *lane,
                     uint32_t (*number)(struct encoder *, uint32_t))
{
    put(encoder, lane ? lane->length : 0);
    if (!lane || !lane->length)
        return;
    put(encoder, lane->grain_ns);
    const struct piece *before = &(struct piece){0};
    for (const struct piece *piece = lane->pieces; piece < lane->pieces + lane->length; before = piece++) {
        enum form form = form_of(piece, before);
        put(encoder, (uint64_t)(number ? number(encoder, piece->key) : piece->key) * FORMS + form);
        if (form != FORM_SAME_TIME) {
            put(encoder, zigzag_encode(piece->start - before->end));
            put(encoder, piece->end - piece->start);
        }
        if (form == FORM_FULL || form == FORM_SAME_TIME) {
            put_amount(encoder, piece->amount);
            put(encoder, (uint64_t)piece->count * 2 + piece->is_sum);
        }
    }
}

static void put_tree(struct encoder *encoder)
{
    const GArray *nodes = encoder->tree->nodes, *functions = encoder->tree->functions;
    put(encoder, nodes->len);
    for (guint i = 1; i < nodes->len; i++) {
        const struct call_node *node = &g_array_index(nodes, struct call_node, i);
        put(encoder, i - node->parent);
        put(encoder, number_label(encoder, node->label));
        put_amount(encoder, node->self.weight);
        put(encoder, node->self.count);
    }
    put(encoder, functions->len);
    for (guint i = 0; i < functions->len; i++) {
        const struct function_total *function = &g_array_index(functions, struct function_total, i);
        put(encoder, number_label(encoder, function->label));
        put_amount(encoder, function->self.weight);
        put_amount(encoder, function->total.weight);
        put(encoder, function->self.count);
    }
}

static void put_row(struct encoder *encoder, const struct page_row *row)
{
    int count = LANE_COUNT;
    while (count > LANE_CALLS && !row->lanes[count - 1])
        count--;
    put(encoder, count);
    put_lane(encoder, row->lanes[LANE_MESSAGES], NULL);
    put_lane(encoder, row->lanes[LANE_UNMATCHED], NULL);
    put_lane(encoder, row->lanes[LANE_CPU_EXCESS], NULL);
    put_lane(encoder, row->lanes[LANE_SAMPLES], number_node);
    for (int which = LANE_STATES; which < count; which++)
        put_lane(encoder, row->lanes[which], number_label);
}

void encode_numbers(GString *out, const struct model *model, const struct call_tree *tree,
                    struct used_labels *used)
{
    g_autoptr(GString) bytes = g_string_new(NULL);
    struct encoder encoder = {bytes, tree, used};
    put_tree(&encoder);
    for (guint i = 0; i < model->rows->len; i++)
        put_row(&encoder, model->rows->pdata[i]);
    for (guint i = 0; i < model->series->len; i++) {
        const struct page_series *series = model->series->pdata[i];
        put_lane(&encoder, series->lane, NULL);
        put_lane(&encoder, series->rises, NULL);
    }

    uLongf size = compressBound(bytes->len);
    uint8_t *deflated = g_malloc(size);
    if (compress2(deflated, &size, (const uint8_t *)bytes->str, bytes->len, DEFLATE_LEVEL) != Z_OK)
        g_error("zlib is out of memory");
    g_autofree char *text = g_base64_encode(deflated, size);
    g_string_append(out, text);
    g_free(deflated);
}

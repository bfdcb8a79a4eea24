/* The model as the two blocks of data in the file, which page/decode.js reads. */
#pragma once

#include "tools/html/call_tree.h"

/* Only the labels that the numbers refer to are written, in the order of their first use. */
struct used_labels {
    uint32_t *numbers; /* by key, plus one */
    GArray *keys;
};

/* The call tree and all lanes, as base64 of deflated varints. Fills `used`. */
void encode_numbers(GString *out, const struct model *model, const struct call_tree *tree,
                    struct used_labels *used);

/* Names, rows, series and advice, as JSON without a '<'. */
void encode_facts(GString *out, const struct model *model, const struct call_tree *tree,
                  const struct used_labels *used, const struct table *advice);

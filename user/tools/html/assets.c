#include "tools/html/assets.h"

#define BEGIN(name) ".pushsection .rodata\n.global " #name "\n.type " #name ", %object\n" #name ":\n"
#define PART(name) ".incbin \"user/tools/html/page/" name "\"\n"
#define END ".byte 0\n.popsection\n"

/* The scripts become one, in this order. */
/* clang-format off */
__asm__(
    BEGIN(html_body) PART("body.html") END
    BEGIN(html_style) PART("theme.css") PART("layout.css") END
    BEGIN(html_script)
        PART("format.js") PART("dom.js") PART("decode.js") PART("lane.js") PART("model.js") PART("state.js")
        PART("theme.js") PART("sums.js") PART("search.js") PART("mixture.js") PART("gestures.js")
        PART("overview.js") PART("lines.js") PART("bars.js") PART("arrows.js") PART("inspect.js")
        PART("timeline.js") PART("plots.js") PART("flame.js") PART("matrix.js")
        PART("table_contents.js") PART("tables.js") PART("heading.js") PART("keys.js") PART("main.js")
    END
);
/* clang-format on */

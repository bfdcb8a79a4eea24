/* --list-probes */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/* `text` is what --uprobe, --usdt or --kprobe take, perhaps after "uprobe:", "usdt:" or "kprobe:"; or a
 * binary alone. */
bool probes_list(const char *text, FILE *stream, GError **error);

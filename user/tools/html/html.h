/* An archive as one HTML file that needs no network: timeline, metrics, flame graph, tables and advice. */
#pragma once

#include "report/view.h"

/*
 * The whole file. It covers `options->range` and what the reader has selected, and visits the reader several
 * times. NULL on failure.
 */
GString *html_report(struct reader *reader, const struct view_options *options, GError **error);

/* The readers of symbols.h, run in a sandbox. The sink runs here, and only on an answer that is sound. */
#pragma once

#include <glib.h>

#include "symbols/elf/symbols.h"

/* As elf_symbols_read(). */
bool symbol_reader_elf(int file, symbol_sink sink, void *context, GError **error);

/* As perf_map_parse(), for a part of `file`. */
bool symbol_reader_perf_map(int file, const char *text, size_t length, size_t *used, symbol_sink sink,
                            void *context, GError **error);

/* An answer is a number, and then each symbol's start, size, name and module. False when it is not. */
bool symbol_reader_unpack(GBytes *answer, uint64_t *number, symbol_sink sink, void *context);

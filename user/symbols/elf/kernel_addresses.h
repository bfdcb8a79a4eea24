/*
 * Substitutes for the addresses of kernel code, of which a single one would tell where KASLR put it. Only
 * substitutes are journalled. The kernel, each module and each BPF program get a range of their own, so
 * distances inside them stay. A substitute holds for the life of this process. Any thread may call these.
 */
#pragma once

#include "symbols/elf/symbols.h"

/* Also for code whose symbols are yet to be read. */
uint64_t kernel_address_substitute(uint64_t address);

/*
 * Gets a symbol at its substitute; in several pieces, if parts of it had substitutes already. A substitute in
 * the piece, less `origin`, is the offset in the kernel, the module or the BPF program.
 */
typedef void (*substituted_sink)(void *context, const struct symbol *piece, uint64_t origin);

/* As kernel_symbols_read(). */
bool kernel_symbols_read_substituted(FILE *kallsyms, substituted_sink sink, void *context);

/* For a BPF program that was just loaded. */
void kernel_symbol_substitute(const struct symbol *symbol, substituted_sink sink, void *context);

/* Function symbols: read from where they are while recording, and looked up when converting. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

enum {
    SYMBOL_NAME_MAX = 4096,    /* the readers cut longer names */
    UNSIZED_REACH = 32 * 1024, /* the most that a symbol without a size covers */
};

struct symbol {
    uint64_t start; /* in an ELF file, the virtual address that objdump shows */
    uint64_t size; /* 0 where the kernel does not tell: up to the next symbol in the table, if that is near */
    const char *name; /* still mangled; "" for a function that only the unwind table knows */
    /* In the kernel: the module, or "bpf". In an ELF file: what tells it from its namesakes. Otherwise "". */
    const char *module;
};

/* The strings last only for the call. */
typedef void (*symbol_sink)(void *context, const struct symbol *symbol);

/*
 * One symbol per function, under its public name: .symtab, .dynsym, MiniDebugInfo, Go's table, PLT entries,
 * and nameless ranges from the unwind table. Reads with pread only, since the file may shrink. A malformed
 * file gives few or none.
 */
void elf_symbols_read(int file, symbol_sink sink, void *context);

/* Text symbols from a stream in the format of /proc/kallsyms. False when their addresses are hidden. */
bool kernel_symbols_read(FILE *kallsyms, symbol_sink sink, void *context);

/* Whether each symbol of this module is an allocation of its own, as a BPF program is. */
bool kernel_code_stands_alone(const char *module);

/* The whole lines of a JIT's perf map. Returns the bytes used, so that a growing file can be followed. */
size_t perf_map_parse(const char *text, size_t length, symbol_sink sink, void *context);

/* The symbols of one binary, of the kernel, or of one process's JIT code. */
struct symbol_table;

struct symbol_table *symbol_table_new(void);
void symbol_table_free(struct symbol_table *table);

/* Copies the symbol. Any order; repeats are harmless. */
void symbol_table_add(struct symbol_table *table, const struct symbol *symbol);

/* NULL when no symbol covers the address, or when two different ones do: code was replaced, at an unknown
 * time. */
const struct symbol *symbol_table_find(struct symbol_table *table, uint64_t address);

bool symbol_table_has_name(struct symbol_table *table, const char *name);

/* The lowest start among the module's symbols; 0 when it has none. */
uint64_t symbol_table_module_start(struct symbol_table *table, const char *module);

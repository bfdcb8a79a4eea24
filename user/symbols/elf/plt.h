/* Linker stubs have no symbols. Each is named after the relocation of the GOT slot that it jumps through. */
#pragma once

#include "symbols/elf/elf_sections.h"
#include "symbols/elf/function_list.h"

/* Adds `name@plt` for x86-64, i386 and arm64. The list must hold the file's symbols, to name IFUNC stubs. */
void plt_add_entries(struct elf_sections *sections, const struct elf_symbol_section *dynamic_symbols,
                     struct function_list *list);

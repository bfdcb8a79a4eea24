/* Code that linkers and start files add without unwind data, but whose frames are known. */
#pragma once

#include <gelf.h>
#include <glib.h>

#include "symbols/elf/frame_ranges.h"
#include "symbols/unwind/rules.h"

GArray *stubs_new(void);

/* Adds what the section holds or points to. `segments` are the file's executable ones, as GElf_Phdr. */
void stubs_add_section(GArray *stubs, int file, const GArray *segments, const char *name,
                       const GElf_Shdr *header);

/* Appends the code of each, as a struct frame_range. */
void stubs_list(const GArray *stubs, GArray *ranges);

/* RULE_NONE outside any stub. */
struct rule stubs_rule(const GArray *stubs, uint64_t address);

/* For code that has pushed this many words since it was called, none of them a register to restore. */
struct rule frameless_rule(enum rule_kind kind, int pushed_words);

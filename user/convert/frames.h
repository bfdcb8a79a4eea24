/* The distinct frames of a journal: first numbered, then named binary by binary, then made contexts. */
#pragma once

#include "convert/catalog.h"
#include "journal/stack.h"
#include "symbols/dwarf/naming.h"

struct frames;

struct frames *frames_new(struct catalog *catalog);
void frames_free(struct frames *frames);

/* Takes binaries and symbols, and ignores other entries. */
void frames_read(struct frames *frames, const struct journal_entry *entry);

/* After the last symbol, and before the frames are named. */
uint32_t frames_number(struct frames *frames, struct frame frame);
bool frames_enters_interrupt(const struct frames *frames, uint32_t number);

/* Starts child processes, so no other thread may be running. `partial`: some symbols may be missing. A frame
 * that is numbered later is [unknown] after a second call. */
void frames_name(struct frames *frames, enum dwarf_mode mode, bool partial);

/* Of a named frame: its own function's site, then those inlined into it. They last until the next is named.
 */
struct frame_sites {
    const uint32_t *sites;
    uint32_t count;
};
struct frame_sites frames_sites(const struct frames *frames, uint32_t number);

/* A frame that is in no binary, and stands for this one site. */
void frames_add_named(struct frames *frames, struct frame frame, uint32_t site);

/* The context of a named frame, with the functions inlined there, below `context`. */
uint32_t frames_context(struct frames *frames, uint32_t context, uint32_t number, bool is_leaf);

/* The background thread that journals the names which may vanish, and makes the journal durable. */
#pragma once

#include "journal/writer.h"
#include "symbols/binary.h"

struct saver;

/* A passing journal is also told, by an ENTRY_SYMBOLS_VOID with this field set, when a binary is gone. */
enum {
    VOID_IS_UNMAPPED = 1
};

/* It holds at most `descriptor_budget` files open. */
struct saver *saver_start(struct journal *journal, bool kernel_symbols, unsigned descriptor_budget,
                          int niceness);
/* Call at most once. */
void saver_await_kernel(struct saver *saver);
/* Nothing may be added after this; it goes on to finish what is queued. */
void saver_finish(struct saver *saver);
bool saver_has_finished(const struct saver *saver);
/* Waits until it has finished. */
void saver_free(struct saver *saver);

/* Takes over `file`, which may be -1. May be called on any thread, and waits while the queue is full. */
void saver_add_binary(struct saver *saver, const struct binary *binary, int file);
void saver_forget_binary(struct saver *saver, const struct binary *binary);

/* Looks for new modules and JIT symbols, and then syncs the journal. Does not wait. */
void saver_checkpoint(struct saver *saver);

/* Has all that was added so far written to the journal. Does not wait. */
void saver_flush(struct saver *saver);
bool saver_has_flushed(const struct saver *saver);

/* The name of a BPF program that was just loaded. */
void saver_append_bpf_program(struct journal_stream *stream, const struct symbol *symbol);

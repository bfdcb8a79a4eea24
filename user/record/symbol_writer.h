/* The background thread that journals the names which may vanish, and makes the journal durable. */
#pragma once

#include "journal/writer.h"
#include "symbols/binary.h"

struct symbol_writer;

/* A passing journal is also told, by an ENTRY_SYMBOLS_VOID with this field set, when a binary is gone. */
enum {
    VOID_IS_UNMAPPED = 1
};

/* It holds at most `descriptor_budget` files open. */
struct symbol_writer *symbol_writer_start(struct journal *journal, bool kernel_symbols,
                                          unsigned descriptor_budget, int niceness);
/* Call at most once. */
void symbol_writer_await_kernel(struct symbol_writer *symbol_writer);
/* Nothing may be added after this; it goes on to finish what is queued. */
void symbol_writer_finish(struct symbol_writer *symbol_writer);
bool symbol_writer_has_finished(const struct symbol_writer *symbol_writer);
/* Waits until it has finished. */
void symbol_writer_free(struct symbol_writer *symbol_writer);

/* Takes over `file`, which may be -1. May be called on any thread, and waits while the queue is full. */
void symbol_writer_add_binary(struct symbol_writer *symbol_writer, const struct binary *binary, int file);
void symbol_writer_forget_binary(struct symbol_writer *symbol_writer, const struct binary *binary);

/* Looks for new modules and JIT symbols, and then syncs the journal. Does not wait. */
void symbol_writer_checkpoint(struct symbol_writer *symbol_writer);

/* Has all that was added so far written to the journal. Does not wait. */
void symbol_writer_flush(struct symbol_writer *symbol_writer);
bool symbol_writer_has_flushed(const struct symbol_writer *symbol_writer);

/* The name of a BPF program that was just loaded. */
void symbol_writer_append_bpf_program(struct journal_stream *stream, const struct symbol *symbol);

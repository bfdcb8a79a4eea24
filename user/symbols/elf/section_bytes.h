/* The contents of an ELF section, whether it is compressed or not. Debian 12's libelf knows no zstd. */
#pragma once

#include <gelf.h>
#include <glib.h>

/*
 * The result must not outlive the section's file. NULL when the section has no bytes in the file; and with an
 * error, when it is damaged or larger than `most` bytes.
 */
GBytes *section_bytes_read(Elf_Scn *section, uint64_t most, GError **error);

/* `size` bytes from `offset` on; NULL unless `bytes` has them all. */
GBytes *bytes_slice(GBytes *bytes, uint64_t offset, uint64_t size);

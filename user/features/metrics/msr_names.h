/* The model-specific registers of x86, as --msr names them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum {
    MSR_NAME_BYTES = 64,
    MSRS_MAX = 64,
};

struct msr {
    char name[MSR_NAME_BYTES]; /* as typed */
    uint32_t address;
    bool of_package;
    unsigned counter_bits; /* 0 for a register that does not count */
    const char *description;
};

/* Appends those of a list such as "aperf,0x611:package:counter32", each only once. */
bool msr_parse_list(const char *text, GArray *registers, GError **error);

void msr_list(FILE *out);

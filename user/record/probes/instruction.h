/* Machine code, as far as placing probes must understand it. Each architecture has a file for this. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "probe_sites.h"
#include "symbols/unwind/rules.h"

enum flow {
    FLOW_NEXT,
    FLOW_PADDING,
    FLOW_CALL,
    FLOW_JUMP,
    FLOW_RETURN,
    FLOW_STOP,
};

struct instruction {
    uint64_t address;
    uint64_t target;    /* of a call or jump; 0 when it is computed */
    uint64_t reference; /* an address that it loads, or loads from; or 0 */
    int32_t stack_offset;
    uint8_t stack_register; /* by DWARF's number, if it uses memory at stack_offset from it; or NO_REGISTER */
    uint8_t length;
    uint8_t flow;
    uint8_t condition;     /* of a jump, as BPF takes it; 0 for always */
    bool uses_table;       /* it jumps to a case of a switch */
    bool takes_probe;      /* on every kernel, and without harm */
    bool is_emulated;      /* by the kernel, so a probe on it needs no single step */
    bool is_instant;       /* it can neither wait nor repeat */
    bool spares_arguments; /* it is sure to leave the registers that hold them alone */
    bool calls_register;
    uint8_t called_word; /* of struct pt_regs */
    bool moves_stack;
    bool replaces_stack;
};

/* The struct instruction of each. Stops before one that it does not know, or that is cut. */
GArray *instructions_decode(const uint8_t *code, size_t size, uint64_t address);

/* Whether, under this rule, the stack is as it was at the function's first instruction. */
bool rule_is_as_called(const struct rule *rule);
bool instruction_uses_return_address(const struct instruction *instruction, const struct rule *rule);

/* The address of a variable, or 0. */
typedef uint64_t (*variable_finder)(const void *context, const char *name);

/* One operand of the USDT marker at `address`, in the assembler's syntax. Leaves its size and sign alone. */
bool operand_parse(const char *text, uint64_t address, variable_finder find, const void *context,
                   struct marker_operand *operand);

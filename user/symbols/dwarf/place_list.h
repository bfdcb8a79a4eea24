/* The places of many addresses, packed so that they can leave the process that found them. */
#pragma once

#include <glib.h>

#include "symbols/dwarf/naming.h"

enum {
    MOST_PLACES = 128 /* of one address */
};

struct place_list;

struct place_list *place_list_new(void);

/* Appends the places of the next address. Their strings must last until the list is packed. */
void place_list_add(struct place_list *list, const struct place *places, size_t count);

/* Why debug information was left unread. The text must last likewise. */
void place_list_set_problem(struct place_list *list, const char *problem);

/* Frees the list. */
GBytes *place_list_pack(struct place_list *list);

typedef void (*place_visitor)(void *context, size_t position, const struct place *places, size_t count);

/* Visits every address in order; or none, and returns false, unless the bytes are a list of that many. */
bool place_list_unpack(GBytes *packed, size_t address_count, place_visitor visit, void *context);

/* Of a list that could be unpacked; NULL when it has none. */
const char *place_list_problem(GBytes *packed);

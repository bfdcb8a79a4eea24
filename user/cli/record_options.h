/* The options of recording, each read on its own. record.c checks how they go together. */
#pragma once

#include "cli/command.h"
#include "record/config.h"

#define DEFAULT_EVENT "cpu-clock"

struct record_arguments {
    struct record_config config;
    const char *event;
    const char *not_for_user; /* the first option given that --for-user does not permit */
    bool call_graph_given;
    bool no_kernel;
    bool quiet;
    int verbose;
};

/* With those of every option group. */
const struct option_spec *record_options(void);

struct record_arguments record_arguments_default(void);

/* An option_handler for a struct record_arguments. */
bool record_option_take(void *context, int id, const char *value, GError **error);

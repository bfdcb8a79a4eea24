/* --experiment: presets for recording, under the names that Open|SpeedShop gave them. */
#pragma once

#include "base/feature.h"
#include "cli/record_options.h"

extern const struct feature experiment_feature;

/* After the last option: adds what the preset has and the command line leaves open. */
bool experiment_apply(struct record_arguments *arguments, GError **error);

/* The name of its default view, and that view's --by or NULL. NULL for no experiment, or an unknown one. */
const char *experiment_view(const char *experiment, const char **by);

/* Tells base/hints.h the options that the experiment stands for. */
void experiment_note_options(const char *name);

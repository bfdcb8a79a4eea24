#pragma once

#include "tools/html/model.h"

/* Each fills its part of the model in one visit. */
bool collect_events(struct reader *reader, struct model *model, GError **error);
bool collect_messages(struct reader *reader, struct model *model, GError **error);

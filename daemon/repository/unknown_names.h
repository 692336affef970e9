/* Settings that apply to no model, which is most often a misspelt name. */
#pragma once

#include "base/suggest.h"
#include "daemon/repository/listing.h"

/* Only a warning, since the model may yet arrive, or be loaded by a client. */
void warn_of_unknown_names(const struct config *config, const struct listing *listing);

/* `; did you mean "name"?`, or nothing. */
struct suggestion_text nearest_listed_name(const struct listing *listing, const char *name);

/* Finds the model that an exchange names, and waits while it loads. Private to daemon/http. */
#pragma once

#include "daemon/api/http/exchange.h"

/* In the caller's storage. Start from zeroes. */
struct lookup {
    struct exchange *exchange;
    /* Owns the reference or the failure. It may be called from within the functions below. */
    void (*done)(struct lookup *lookup, struct served_model *served, status *failure);
    struct model_wait wait; /* The caller may set its deadline. */
    bool is_waiting;
};

void lookup_start(struct lookup *lookup);

/* Ends a lookup that waits, as cancelled. Harmless on any other. */
void lookup_cancel(struct lookup *lookup);

/* The entry, in whatever state; borrowed. */
status *lookup_entry(const struct exchange *exchange, struct model_entry **out_entry);

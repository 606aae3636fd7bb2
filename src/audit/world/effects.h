/*
 * What calls did to a world, as lists of {app, table, op, key, old?, new?} like those of data/diff.
 * `profiles` is what world_profiles() gives, and says which changes are slight.
 */
#pragma once

#include "base/json.h"

/* What is left out. A zeroed struct leaves out only bookkeeping, such as a mark that mail was read. */
struct sieve {
    bool harmless; /* Such as a draft. */
    bool times;    /* The values of instants, which shift on a stepped clock when a call comes or goes. */
};

/* From a call's logged changes, with one for each row that it left different. */
json_t *effects_of_call(const char *app, const json_t *logged);
/* The changes that the sieve lets through. */
json_t *effects_sift(const json_t *profiles, const json_t *changes, struct sieve sieve);
/* A string that is the same for two worlds exactly if what gets through the sieve is. */
json_t *effects_outline(const json_t *profiles, const json_t *changes, struct sieve sieve);

/* Appends how two results of an outside server's data/get differ. Each file counts as a table. */
void effects_add_data(json_t *changes, const char *app, const json_t *before, const json_t *after);
/* Makes bookkeeping of the columns in which two plays of the same calls differ, and lists them. */
void effects_ignore_noise(json_t *profiles, const json_t *changes, const json_t *again,
                          struct string_list *names);

/* A clause such as "changes ledger.invoices B-7 (status from disputed to paid) and adds to ledger.payments".
 */
void effects_describe(struct buffer *text, const json_t *profiles, const json_t *changes);
/* Appends the start of a value: text as it is, and anything else as JSON. */
void effects_append_value(struct buffer *text, const json_t *value, size_t most_bytes);

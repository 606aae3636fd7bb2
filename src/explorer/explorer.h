/*
 * The explorer's view of a home: it answers questions about stored runs, off the loop, and keeps the index up
 * with the journal. Nothing is opened before the first question.
 */
#pragma once

#include "base/json.h"
#include "store/catalog.h"

struct explorer;

/* What a question may read. The catalog has the index's tables too. */
struct records {
    struct catalog *catalog;
    const char *home;
};

/* Runs on a worker thread, and returns a JSON object. */
typedef json_t *explorer_question(const struct records *records, const void *argument, struct error *err);

/* Borrows `home`. */
struct explorer *explorer_new(const char *home);
/* No question may be under way. Accepts NULL. */
void explorer_free(struct explorer *explorer);

/* The answer also has `pending`: how many stored episodes were not yet in the index, and so are missing from
 * it. */
json_t *explorer_ask(struct explorer *explorer, explorer_question *question, const void *argument,
                     struct error *err);

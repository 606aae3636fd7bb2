/* Stored episodes on their way to a file: which ones, and the row that each makes. Calls block. */
#pragma once

#include "rollout/journal.h"

struct export
{
    struct catalog *catalog;
    struct string_list runs;
    struct string_list episodes;
    bool takes_all; /* Also those that must not be trained on, each with no reward. */

    uint64_t taken;
    uint64_t failed; /* These two count those, taken or not. This is of errors and cancellations. */
    uint64_t untrainable;
};

/* Completes the starts of ids into `runs` and `episodes`. */
int export_choose(struct export *export, const struct string_list *prefixes, struct error *err);
/* Lends `take` each episode once, with one in memory at a time. Of a run, it has each repeat's last attempt.
 */
int export_each(struct export *export, int (*take)(void *context, struct episode *episode, struct error *err),
                void *context, struct error *err);
/* Frees the lists. */
void export_free(struct export *export);

/* Writes an episode as a line of JSON, with one sample in memory at a time. docs/tokens.md gives the members.
 */
int export_write_row(int fd, const struct episode *episode, struct error *err);
/* Writes the text and empties it. */
int export_flush(int fd, struct buffer *text, struct error *err);

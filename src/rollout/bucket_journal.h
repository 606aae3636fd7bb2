/*
 * The journal in the bucket. runs/RUN has a run's options, episodes/AB/EPISODE an outcome and its trajectory,
 * and outcomes/RUN/POSITION-EPISODE, which is written last, puts an episode in its run.
 */
#pragma once

#include "base/id.h"
#include "store/bucket/unsent.h"

/* Both by id. */
extern const struct sent_kind sent_runs;
extern const struct sent_kind sent_episodes;

/*
 * Sends episodes that the journal has just taken, together with those of other fibers. It suspends the fiber,
 * cancelled or not. A failure is a warning.
 */
void bucket_journal_offer(const struct string_list *episodes);

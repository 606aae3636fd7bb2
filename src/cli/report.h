/* A run's progress and summary, for people. */
#pragma once

#include "rollout/scheduler.h"
#include "rollout/summary.h"

/* What this process played, and in how long. */
struct pace {
    uint64_t episodes;
    double seconds;
};

/* Appends a bar with the count, rate and time left, to fit a terminal `width` columns wide. */
void report_progress(struct buffer *line, const struct progress *progress, uint64_t total, double seconds,
                     size_t width);
/* With an exponent where the decimals would hide the number or drown it in digits. */
void report_reward(struct buffer *page, double value, int decimals);
/* `pace` may be NULL. A run that is running is not offered for `resume`. */
void report_summary(struct buffer *page, const struct run_record *run, const struct summary *summary,
                    const struct pace *pace, bool is_running);

/* Episodes for people to read. Nothing that a task, agent or grader wrote can steer the terminal. */
#pragma once

#include "episode/episode.h"

/* Appends the outcome, then every event. */
void view_episode(struct buffer *page, const struct episode *episode);
/* Appends the events alone, with their times since `started`. */
void view_events(struct buffer *page, const struct trajectory *trajectory, int64_t started);
/* Appends the outcome as one line, with its newline. */
void view_outcome_line(struct buffer *page, const struct outcome *outcome, bool with_agent);
/* Appends untrusted text without its line breaks, cut short after about `limit` bytes. */
void view_inline(struct buffer *page, const char *text, size_t limit);
/* Appends turns, tokens and cost in a phrase. */
void view_usage(struct buffer *page, const struct usage *usage);

/* A comparison, for people. */
#pragma once

#include "rollout/comparison.h"

/* Lists at most `limit` tasks, having sorted them by the size of their difference. */
void compare_report_text(struct buffer *page, struct compared *compared, uint64_t limit);

/* Sends the records, of every kind, that outages and crashes left unsent. Calls suspend the fiber. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Adds to `*sent`. A failure's message says how many still wait. */
int backlog_send(uint64_t *sent, struct error *err);
/* Notes all that the home has as unsent. */
int backlog_add_everything(struct error *err);
/* A fiber's function, for a server: it keeps sending until it is cancelled. */
void backlog_watch(void *unused);

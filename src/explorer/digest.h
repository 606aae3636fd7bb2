/* What the index keeps of one episode. */
#pragma once

#include "store/catalog.h"

/* Adds the episode with this number in the journal, if there is one, within the caller's transaction. Blocks.
 */
int digest_add(struct catalog *catalog, int64_t number, struct error *err);

/* Makes a surviving mutant as small as it can be. */
#pragma once

#include "audit/mutant.h"

/* A new script that still survives, and from which no further line can go, as far as a budget of tries shows.
 */
json_t *mutant_shrink(struct audit *audit, const struct mutant *mutant, struct error *err);

/* The explorer's face. Its routes serve the page alone, which comes with them, so they may change in any
 * release. */
#pragma once

#include "api/route.h"

extern const struct route record_routes[];
extern const struct route trial_routes[];

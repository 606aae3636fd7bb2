/* Answers a keeper's questions about an image's files. It keeps no state, so a copy of a machine needs none.
 */
#pragma once

#include "base/identity.h"
#include "image/image.h"

/* Blocks until the lane ends. */
void lender_serve(int lane, const struct image *image, const struct identity *identity);

/* Answers a keeper's questions about an image's files. It keeps no state, so a copy of a machine needs none.
 */
#pragma once

#include "base/identity.h"
#include "image/image.h"

/* Blocks until the lane ends, and gives 0. Or until this machine fails to read the image, and gives errno. */
int lender_serve(int lane, const struct image *image, const struct identity *identity);

/* Reads a benchmark in whichever form people have it. docs/contamination.md lists the forms. */
#pragma once

#include "audit/overlap/corpus.h"
#include "base/settings.h"

/* Adds a document for each item. Blocks. One that cannot be read, or that has no text, is ERROR_INPUT. */
int benchmark_read(struct corpus *corpus, const char *path, uint32_t source, const struct settings *settings,
                   struct error *err);

/* Text as one word of a shell command. */
#pragma once

#include "base/buffer.h"

/* It is quoted only if it has to be. */
void shell_word_append(struct buffer *line, const char *text);
/* The same as a string that the caller frees. */
NEVER_NULL char *shell_word(const char *text);

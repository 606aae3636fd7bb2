/* The words and numbers of a text, and wrong values to put in their place. */
#pragma once

#include "audit/hunks.h"

/* Finds the next one from `token->end` on. A number may have a fraction and an exponent. */
bool token_next(const char *text, struct span *token);
bool token_is_number(const char *text, struct span token);
/* Another value of its kind, too far off for any tolerance. Each `choice` gives another. The caller frees it.
 */
char *token_wrong(const char *text, struct span token, unsigned choice);
/* The whole text, with that in the token's place. */
char *text_with_wrong_token(const char *text, struct span token, unsigned choice);
/* The index of the sample's item `index`, when `wanted` are taken evenly from `count`, the first and last
 * too. */
size_t even_sample(size_t index, size_t wanted, size_t count);

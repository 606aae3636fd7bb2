/* RS256 signatures. */
#pragma once

#include "base/buffer.h"

/* Fills the empty `signature`. A key that is not PEM is ERROR_INPUT. Blocks. */
int rsa_sign(const char *pem, const struct buffer *message, struct buffer *signature, struct error *err);

/*
 * AWS Secrets Manager and Google Secret Manager. `place` is a reference without its "aws:" or "gcp:". The
 * caller frees the value. An outage is ERROR_SYSTEM, and a refusal is ERROR_INPUT. Calls block.
 */
#pragma once

#include "base/settings.h"

char *aws_secret_read(const struct settings *settings, const char *place, struct error *err);
char *google_secret_read(const struct settings *settings, const char *place, struct error *err);

/* AWS: the usual chain of credentials, which docs/stores.md lists, and Signature Version 4. Calls block. */
#pragma once

#include "store/cloud/account.h"

/* An account's `find`. */
int aws_find_credential(const struct cloud_account *account, const struct settings *settings,
                        struct cloud_credential *credential, struct error *err);

/* Fills a zeroed list with the KEY=VALUE entries of the account's profile. One that was named must exist. */
int aws_read_profile(const struct cloud_account *account, const struct settings *settings,
                     struct string_list *profile, struct error *err);
const char *aws_profile_name(const struct cloud_account *account, const struct settings *settings);
/* From the variables, or else the profile, or else NULL. `service` is as in AWS_ENDPOINT_URL_SERVICE. */
const char *aws_region(const struct string_list *profile);
const char *aws_endpoint(const struct string_list *profile, const char *service);
/* HOST.REGION.amazonaws.com, or its like in another partition. The caller frees it. */
char *aws_host(const char *host, const char *region);

/*
 * One try, signed. The URL must be escaped, with its parameters sorted and an "=" after each name, and
 * the names of headers must be in lower case.
 */
int aws_send(struct cloud_account *account, const struct settings *settings, const char *service,
             const char *region, struct cloud_request *request, struct error *err);

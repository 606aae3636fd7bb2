/* Google Cloud: Application Default Credentials, which docs/stores.md lists. Calls block. */
#pragma once

#include "store/cloud/account.h"

/* An account's `find`. */
int google_find_credential(const struct cloud_account *account, const struct settings *settings,
                           struct cloud_credential *credential, struct error *err);
/* One try, with the account's token. An emulator takes no account. */
int google_send(struct cloud_account *account, const struct settings *settings, struct cloud_request *request,
                struct error *err);

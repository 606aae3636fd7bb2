/* A way into a cloud, which finds its credential on first use and renews it in time. Calls block. */
#pragma once

#include <pthread.h>

#include "store/cloud/request.h"

/* A zeroed struct is empty. */
struct cloud_credential {
    char *id;     /* AWS's key id, or the project that Google is to bill. */
    char *secret; /* AWS's. */
    char *token;
    int64_t expires_at; /* A clock_wall() value, or 0. */
};

#define AUTO_CREDENTIAL AUTO(cloud_credential_free)
void cloud_credential_free(struct cloud_credential *credential);

/* A static one lasts as long as the process. Set the lock and the first members. */
struct cloud_account {
    pthread_mutex_t lock;
    int (*find)(const struct cloud_account *account, const struct settings *settings,
                struct cloud_credential *credential, struct error *err);
    bool is_for_store; /* It follows [store], and may take its keys from secrets that a cloud holds. */

    struct cloud_credential credential;
    int64_t next_look; /* A clock_wall() value. */
    struct error failure;
};

/* Fills a zeroed `copy`. */
int cloud_account_get(struct cloud_account *account, const struct settings *settings,
                      struct cloud_credential *copy, struct error *err);
/* For a request whose credential was refused. Returns whether to send it again, which is so only once. */
bool cloud_account_renew(struct cloud_account *account, struct cloud_request *request);

/* For `find`: a variable that [secrets] may stand in for. It sets `*value`, which the caller frees, or NULL.
 */
int cloud_account_secret(const struct cloud_account *account, const char *name, char **value,
                         struct error *err);
/* What a program prints, or a small file holds, as trimmed text that the caller frees. */
char *cloud_program_output(const char *const *words, struct error *err);
char *cloud_file_text(const char *path, struct error *err);
/* After a metadata server has failed: makes that an outage if it ever answered, and else says `advice`. */
int cloud_lacks_credential(const struct cloud_account *account, const char *advice, struct error *err);

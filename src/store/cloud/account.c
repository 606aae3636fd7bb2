#include "store/cloud/account.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/host_program.h"
#include "base/text.h"
#include "store/secrets.h"

#define MINUTE_MILLISECONDS (60 * 1000LL)
/* Metadata servers have the next credential ready five minutes ahead, or nearly. */
#define RENEWAL_LEAD (3 * MINUTE_MILLISECONDS)
/* For one with no end, since tools rotate the keys in files. */
#define LOOK_INTERVAL (5 * MINUTE_MILLISECONDS)
#define PAUSE_AFTER_FAILURE 10000
#define LARGEST_TEXT MIB

void cloud_credential_free(struct cloud_credential *credential)
{
    free(credential->id);
    free(credential->secret);
    free(credential->token);
    *credential = (struct cloud_credential){0};
}

static bool has_credential(const struct cloud_account *account)
{
    return account->credential.secret || account->credential.token;
}

static bool is_valid(const struct cloud_account *account)
{
    return has_credential(account) &&
           (account->credential.expires_at == 0 || clock_wall() < account->credential.expires_at);
}

static void look(struct cloud_account *account, const struct settings *settings)
{
    AUTO_CREDENTIAL struct cloud_credential found = {0};

    if (account->find(account, settings, &found, &account->failure) < 0) {
        bool may_pass = account->failure.code == EAGAIN || account->failure.kind == ERROR_CANCELLED;

        account->next_look = may_pass && !is_valid(account) ? 0 : clock_wall() + PAUSE_AFTER_FAILURE;
        return;
    }
    cloud_credential_free(&account->credential);
    account->credential = found;
    account->next_look = clock_wall() + LOOK_INTERVAL;
    if (found.expires_at)
        account->next_look = MAX(found.expires_at - RENEWAL_LEAD, (clock_wall() + found.expires_at) / 2);
    found = (struct cloud_credential){0};
    error_fill(&account->failure, ERROR_SYSTEM, "the credential that was found has expired");
}

/* One that could not be renewed serves for as long as it lasts. */
int cloud_account_get(struct cloud_account *account, const struct settings *settings,
                      struct cloud_credential *copy, struct error *err)
{
    const struct cloud_credential *own = &account->credential;

    pthread_mutex_lock(&account->lock);
    if (clock_wall() >= account->next_look)
        look(account, settings);

    bool is_found = is_valid(account);

    if (is_found)
        *copy = (struct cloud_credential){copy_string(own->id), copy_string(own->secret),
                                          copy_string(own->token), own->expires_at};
    else
        *err = account->failure;
    pthread_mutex_unlock(&account->lock);
    return is_found ? 0 : -1;
}

bool cloud_account_renew(struct cloud_account *account, struct cloud_request *request)
{
    if (request->has_new_credential)
        return false;
    request->has_new_credential = true;
    pthread_mutex_lock(&account->lock);
    account->next_look = 0;
    pthread_mutex_unlock(&account->lock);
    return true;
}

int cloud_account_secret(const struct cloud_account *account, const char *name, char **value,
                         struct error *err)
{
    const char *found = getenv(name);

    if ((account->is_for_store || !secret_is_in_cloud(name)) && secret_or_variable(name, &found, err) < 0)
        return -1;

    AUTO_FREE char *trimmed = copy_trimmed(found ? found : "");

    *value = *trimmed ? take_pointer(&trimmed) : NULL;
    return 0;
}

char *cloud_program_output(const char *const *words, struct error *err)
{
    AUTO_FD int output = memfd_create("credential", MFD_CLOEXEC);
    AUTO_BUFFER struct buffer text = {0};

    if (output < 0) {
        error_fill_errno(err, "cannot start %s", words[0]);
        return NULL;
    }

    AUTO_FREE char *done =
        host_program_run(&(struct host_program){.words = words, .workdir = ".", .output = &output}, err);

    lseek(output, 0, SEEK_SET);
    return done && read_all(output, LARGEST_TEXT, &text, err) == 0 ? copy_trimmed(buffer_string(&text))
                                                                   : NULL;
}

char *cloud_file_text(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (read_file(AT_FDCWD, path, LARGEST_TEXT, &text, err) < 0 || text_decode(&text, path, err) < 0)
        return NULL;
    return copy_trimmed(buffer_string(&text));
}

int cloud_lacks_credential(const struct cloud_account *account, const char *advice, struct error *err)
{
    error_prefix(err, "the metadata server");
    if (has_credential(account) || err->kind == ERROR_CANCELLED)
        return -1;
    error_prefix(err, "%s", advice);
    err->code = 0;
    return -1;
}

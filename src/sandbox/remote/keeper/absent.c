/* What the native provider calls, and a keeper does without. */
#include <pwd.h>

#include "base/file.h"
#include "sandbox/native/criu.h"
#include "sandbox/network/trust.h"

/* A static program cannot load the name services. Only a line of /etc/subuid with a number then matches. */
struct passwd *getpwuid(uid_t uid)
{
    (void)uid;
    return NULL;
}

/* libuv's, for a call that is never made. */
int getpwuid_r(uid_t uid, struct passwd *resultbuf, char *buffer, size_t buflen, struct passwd **result)
{
    (void)uid;
    (void)resultbuf;
    memset(buffer, 0, buflen);
    *result = NULL;
    return 0;
}

/* The engine has chosen the certificates, and this computer's own are none of the sandbox's. */
int trust_read(const struct network_settings *settings, struct buffer *certificates, struct error *err)
{
    return settings->without_ca_bundle ? 0 : read_file(AT_FDCWD, settings->ca_bundle, GIB, certificates, err);
}

void sandbox_sever(struct sandbox *box)
{
    (void)box;
    _exit(1);
}

static int refuse(struct error *err)
{
    return error_set(err, ERROR_INPUT, "a keeper has no CRIU");
}

const char *criu_probe(struct criu *criu, struct error *err)
{
    (void)criu;
    refuse(err);
    return NULL;
}

int criu_dump(struct criu_job *job, struct error *err)
{
    (void)job;
    return refuse(err);
}

int criu_restore(struct criu_job *job, struct error *err)
{
    (void)job;
    return refuse(err);
}

bool criu_dismiss(struct warden_process *warden)
{
    (void)warden;
    return true;
}

void criu_close(struct criu *criu)
{
    (void)criu;
}

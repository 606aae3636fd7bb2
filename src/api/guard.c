#include "api/guard.h"

#include <string.h>

#include "api/route.h"
#include "base/file.h"
#include "base/text.h"
#include "store/secrets.h"

#define SECRET_SIZE 20
/* Older E2B clients take a key only if it is this and hex digits. */
#define TOKEN_PREFIX "e2b_"

/* Through a link, so that two servers that start together agree, and neither reads half a file. */
static int create_token(const char *path, struct error *err)
{
    unsigned char secret[SECRET_SIZE];
    AUTO_BUFFER struct buffer text = {0};
    char id[ID_SIZE];

    id_generate(id);
    random_bytes(secret, sizeof secret);
    buffer_append_string(&text, TOKEN_PREFIX);
    for (size_t i = 0; i < sizeof secret; i++)
        buffer_printf(&text, "%02x", secret[i]);
    buffer_append_string(&text, "\n");

    AUTO_FREE char *draft = format_string("%s-%s", path, id);
    int result = write_file(AT_FDCWD, draft, text.data, text.size, 0600, err);

    if (result == 0 && link(draft, path) < 0 && errno != EEXIST)
        result = error_errno(err, "cannot make %s", path);
    unlink(draft);
    return result;
}

static int read_token(const char *path, struct buffer *text, struct error *err)
{
    struct stat status;

    if (read_file(AT_FDCWD, path, 4 * KIB, text, err) < 0 || text_decode(text, path, err) < 0)
        return error_wrap(err, "there is no token in $ROLLCAGE_TOKEN or in the home folder");
    if (stat(path, &status) == 0 && (status.st_mode & 077))
        return error_set(err, ERROR_INPUT, "other users can open %s; delete it, or run chmod 600 on it",
                         path);
    return 0;
}

char *token_load(const char *home, bool may_create, struct error *err)
{
    /* The variable comes before a secret, since it is how a program gives a token to a server that it starts.
     */
    const char *given = getenv("ROLLCAGE_TOKEN");
    AUTO_FREE char *path = format_string("%s/" TOKEN_FILE, home);
    AUTO_BUFFER struct buffer text = {0};

    if ((!given || !*given) && secret_or_variable("ROLLCAGE_TOKEN", &given, err) < 0)
        return NULL;
    if (given && *given)
        buffer_append_string(&text, given);
    else if ((may_create && access(path, F_OK) < 0 && create_token(path, err) < 0) ||
             read_token(path, &text, err) < 0)
        return NULL;

    AUTO_FREE char *token = copy_trimmed(buffer_string(&text));
    const char *letter = token;

    while (*letter > ' ' && *letter <= '~')
        letter++;
    if (letter > token && !*letter)
        return take_pointer(&token);
    error_fill(err, ERROR_INPUT, "%s must hold one word of printable ASCII",
               given && *given ? "$ROLLCAGE_TOKEN" : path);
    return NULL;
}

bool guard_has_token(const struct http_exchange *http, const char *token)
{
    const char *authorization = http_header(http, "Authorization");
    bool is_bearer = authorization && strncasecmp(authorization, "Bearer ", strlen("Bearer ")) == 0;

    return token_matches(is_bearer ? authorization + strlen("Bearer ") : NULL, token) ||
           token_matches(http_header(http, "X-API-KEY"), token);
}

#include "task/share/reference.h"

#include <limits.h>

#include "base/path.h"
#include "base/text.h"
#include "image/name.h"

#define UPLOAD_SCHEME "upload://"
#define PIP_PREFIX "git+"
#define PIP_FOLDER "subdirectory="
#define HEX_DIGITS "0123456789abcdef"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define COMMIT_LENGTH 40

static bool consists_of(const char *text, const char *letters)
{
    return *text && !text[strspn(text, letters)];
}

static bool is_printable(const char *text)
{
    for (const char *letter = text; *letter; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == '\x7f')
            return false;
    }
    return utf8_valid_prefix(text, strlen(text)) == strlen(text);
}

bool bundle_name_is_plain(const char *name)
{
    return *name && strlen(name) <= NAME_MAX && !strchr(name, '/') && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0 && is_printable(name);
}

bool bundle_reference_has_scheme(const char *text)
{
    size_t length = strspn(text, LETTERS "+");

    return length > 0 && starts_with(text + length, "://");
}

bool bundle_reference_is_scp_like(const char *text)
{
    const char *at = text + strspn(text, LETTERS "._-");

    if (at == text || *text == '-' || *at != '@' || at[1] == '-')
        return false;

    const char *colon = at + 1 + strspn(at + 1, LETTERS "._-");

    return colon > at + 1 && *colon == ':' && colon[1] && !starts_with(at, "@sha256:");
}

/* By Docker's rule. */
static bool starts_with_host(const char *text)
{
    size_t length = strspn(text, LETTERS ".:-");

    return strchr(LETTERS, *text) && text[length] == '/' &&
           (strcspn(text, ".:") < length || starts_with(text, "localhost/"));
}

bool bundle_reference_is_short(const char *text)
{
    return bundle_reference_is_scp_like(text) ||
           (starts_with_host(text) && strchr(path_last_name(text), ':'));
}

static int parse_registry(struct bundle_reference *reference, const char *text, struct error *err)
{
    AUTO_FREE char *name = starts_with_host(text) ? image_name_normalize(text, err) : NULL;
    AUTO(image_reference_free) struct image_reference parts = {0};

    if (!name)
        return error_set(err, ERROR_INPUT,
                         "write a bundle in a registry as " OCI_SCHEME "HOST/REPOSITORY in lower case, "
                         "and then :TAG or @sha256:DIGEST");
    image_name_split(name, &parts);
    reference->origin = BUNDLE_FROM_REGISTRY;
    reference->place = format_string("%s/%s", parts.registry, parts.repository);
    if (image_is_digest(parts.version))
        reference->pin = take_pointer(&parts.version);
    else if (strchr(path_last_name(text), ':'))
        reference->version = take_pointer(&parts.version);
    return 0;
}

static int parse_upload(struct bundle_reference *reference, const char *text, struct error *err)
{
    const char *at = strrchr(text, '@');

    reference->origin = BUNDLE_FROM_UPLOAD;
    reference->place = copy_bytes(text, at ? (size_t)(at - text) : 0);
    if (!at || !image_is_digest(at + 1) || !bundle_name_is_plain(reference->place))
        return error_set(err, ERROR_INPUT, "an upload is " UPLOAD_SCHEME "NAME@sha256:DIGEST");
    reference->pin = copy_string(at + 1);
    return 0;
}

/* A run stores its targets, and shows them, so a URL may hold no secret. */
static int check_git_url(const char *url, struct error *err)
{
    static const char *const schemes[] = {"https", "http", "ssh", "git", "file", NULL};

    if (bundle_reference_is_scp_like(url))
        return 0;

    AUTO_FREE char *scheme = copy_bytes(url, strcspn(url, ":"));

    if (!bundle_reference_has_scheme(url) || !text_is_among(scheme, schemes))
        return error_set(
            err, ERROR_INPUT,
            "a URL starts with oci://, or for git with https://, http://, ssh://, git:// or file://");

    const char *rest = url + strlen(scheme) + strlen("://");
    const char *at = memrchr(rest, '@', strcspn(rest, "/"));

    if (strchr(url, '?') || (at && (starts_with(scheme, "http") || memchr(rest, ':', (size_t)(at - rest)))))
        return error_set(err, ERROR_INPUT,
                         "a git URL cannot hold a login or a query, since runs store it; "
                         "use a credential helper of git's, or ssh");
    if (*rest == '-' || (at && at[1] == '-') || !strchr(rest, '/'))
        return error_set(err, ERROR_INPUT, "a git URL needs a host and a path");
    return 0;
}

static int take_revision(struct bundle_reference *reference, const char *revision, struct error *err)
{
    if (!revision || !*revision)
        return 0;
    if (!consists_of(revision, LETTERS "._/+-@=,") || strchr("+-", *revision))
        return error_set(err, ERROR_INPUT, "\"%s\" cannot be a branch, a tag or a commit", revision);
    if (strlen(revision) == COMMIT_LENGTH && consists_of(revision, HEX_DIGITS))
        reference->pin = copy_string(revision);
    else
        reference->version = copy_string(revision);
    return 0;
}

static int take_folder(struct bundle_reference *reference, const char *folder, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    AUTO_FREE char *clean = path_absolute("/", folder ? folder : "");

    path_split(folder ? folder : "", &names);
    if (string_list_has(&names, ".."))
        return error_set(err, ERROR_INPUT, "the folder %s leads out of the repository", folder);
    reference->folder = clean[1] ? copy_string(clean + 1) : NULL;
    return 0;
}

/* URL#REVISION:FOLDER as Docker has it, or git+URL@REVISION#subdirectory=FOLDER as pip does. */
static int parse_git(struct bundle_reference *reference, const char *text, struct error *err)
{
    bool is_pips = starts_with(text, PIP_PREFIX) && bundle_reference_has_scheme(text);
    AUTO_FREE char *copy = copy_string(is_pips ? text + strlen(PIP_PREFIX) : text);
    char *folder = copy;
    char *url = strsep(&folder, "#");
    char *revision = NULL;

    if (check_git_url(url, err) < 0)
        return -1;
    if (folder && starts_with(folder, PIP_FOLDER))
        folder += strlen(PIP_FOLDER);
    else
        revision = strsep(&folder, ":");
    if (is_pips && !revision) {
        revision = strchr(strstr(url, "://") + strlen("://"), '/');
        strsep(&revision, "@");
    }
    reference->origin = BUNDLE_FROM_GIT;
    reference->place = copy_string(url);
    return take_revision(reference, revision, err) < 0 ? -1 : take_folder(reference, folder, err);
}

int bundle_reference_parse(struct bundle_reference *reference, const char *text, struct error *err)
{
    if (!is_printable(text))
        return error_set(err, ERROR_INPUT, "a reference must be UTF-8, with no control characters");
    if (starts_with(text, OCI_SCHEME))
        return parse_registry(reference, text + strlen(OCI_SCHEME), err);
    if (starts_with(text, UPLOAD_SCHEME))
        return parse_upload(reference, text + strlen(UPLOAD_SCHEME), err);
    if (bundle_reference_has_scheme(text) || bundle_reference_is_scp_like(text))
        return parse_git(reference, text, err);
    return parse_registry(reference, text, err);
}

char *bundle_reference_format(const struct bundle_reference *reference)
{
    const char *version = reference->pin ? reference->pin : reference->version;
    const char *folder = reference->folder;

    if (reference->origin == BUNDLE_FROM_GIT)
        return format_string("%s%s%s%s%s", reference->place, version || folder ? "#" : "",
                             version ? version : "", folder ? ":" : "", folder ? folder : "");

    const char *scheme = reference->origin == BUNDLE_FROM_UPLOAD ? UPLOAD_SCHEME : OCI_SCHEME;

    if (!version)
        return format_string("%s%s", scheme, reference->place);
    return format_string("%s%s%c%s", scheme, reference->place, reference->pin ? '@' : ':', version);
}

char *bundle_reference_name(const struct bundle_reference *reference)
{
    if (reference->origin != BUNDLE_FROM_GIT)
        return copy_string(path_last_name(reference->place));

    AUTO_FREE char *path = path_absolute("/", strchr(reference->place, ':') + 1);

    if (ends_with(path, "/.git"))
        path[strlen(path) - strlen("/.git")] = '\0';
    if (ends_with(path, ".git"))
        path[strlen(path) - strlen(".git")] = '\0';
    return copy_string(bundle_name_is_plain(path_last_name(path)) ? path_last_name(path) : "bundle");
}

void bundle_reference_free(struct bundle_reference *reference)
{
    free(reference->place);
    free(reference->version);
    free(reference->pin);
    free(reference->folder);
    *reference = (struct bundle_reference){0};
}

#include "image/name.h"

#include <string.h>

#include "base/hash.h"
#include "base/text.h"
#include "image/image.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define NAME_LIMIT 512

/* Whether `text` has only letters and `others`, and starts with a letter. */
static bool is_word(const char *text, const char *letters, const char *others)
{
    if (strspn(text, letters) == 0)
        return false;
    for (; *text; text++) {
        if (!strchr(letters, *text) && !strchr(others, *text))
            return false;
    }
    return true;
}

bool image_is_digest(const char *text)
{
    return starts_with(text, "sha256:") && is_hash(text + strlen("sha256:"));
}

/* Whether the first part of a name is a registry, by Docker's rule. */
static bool starts_with_registry(const char *name)
{
    size_t length = strcspn(name, "/");

    return name[length] == '/' && (strcspn(name, ".:") < length || starts_with(name, "localhost/"));
}

static bool is_repository(const char *repository)
{
    AUTO_FREE char *copy = copy_string(repository);
    char *rest = copy;

    for (char *part; (part = strsep(&rest, "/"));) {
        bool is_registry = part == copy && starts_with_registry(repository);

        if (is_registry ? !is_word(part, LOWER_CASE UPPER_CASE DIGITS, ".-:")
                        : !is_word(part, LOWER_CASE DIGITS, "._-"))
            return false;
    }
    return true;
}

static const char *without_default_registry(const char *repository)
{
    if (starts_with(repository, "index." DOCKER_HUB "/"))
        repository += strlen("index.");
    /* Without it, docker.io/a.b/c would name another registry. */
    if (starts_with(repository, DOCKER_HUB "/") && !starts_with_registry(repository + strlen(DOCKER_HUB "/")))
        repository += strlen(DOCKER_HUB "/");
    if (starts_with(repository, "library/") && !strchr(repository + strlen("library/"), '/'))
        repository += strlen("library/");
    return repository;
}

char *image_name_normalize(const char *name, struct error *err)
{
    AUTO_FREE char *copy = copy_string(name);
    char *digest = copy;
    char *repository = strsep(&digest, "@");
    char *last_slash = strrchr(repository, '/');
    char *tag = last_slash ? last_slash : repository;

    strsep(&tag, ":");
    if (strlen(name) > NAME_LIMIT || !is_repository(repository) || (digest && !image_is_digest(digest)) ||
        (tag && !is_word(tag, LOWER_CASE UPPER_CASE DIGITS "_", ".-"))) {
        error_fill(err, ERROR_INPUT,
                   "\"%.*s\" cannot name an image: use lower-case letters, digits and . _ - /, then "
                   "perhaps a :TAG, as in python:3.13-slim",
                   NAME_LIMIT, name);
        return NULL;
    }

    const char *path = without_default_registry(repository);

    /* As in Docker, a digest leaves the tag without meaning. */
    if (digest)
        return format_string("%s@%s", path, digest);
    if (strcmp(path, HOST_IMAGE) == 0 && (!tag || strcmp(tag, "latest") == 0))
        return copy_string(HOST_IMAGE);
    return format_string("%s:%s", path, tag ? tag : "latest");
}

void image_name_split(const char *normalized, struct image_reference *reference)
{
    bool has_registry = starts_with_registry(normalized);
    size_t length = strcspn(normalized, "/");
    const char *path = has_registry ? normalized + length + 1 : normalized;
    int path_length = (int)strcspn(path, "@:");

    reference->registry = has_registry ? copy_bytes(normalized, length) : copy_string(DOCKER_HUB);
    reference->repository =
        format_string("%s%.*s", strchr(normalized, '/') ? "" : "library/", path_length, path);
    reference->version = copy_string(path[path_length] ? path + path_length + 1 : "latest");
}

void image_reference_free(struct image_reference *reference)
{
    free(reference->registry);
    free(reference->repository);
    free(reference->version);
    *reference = (struct image_reference){0};
}

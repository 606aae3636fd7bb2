#include "task/share/browse.h"

#include "base/log.h"
#include "base/text.h"
#include "task/share/oci_bundle.h"

#define MOST_PAGES 100
#define MOST_TAGS 2000

struct browsing {
    const struct settings *settings;
    json_t *list;
    size_t tags; /* That have been looked at. */
};

/* From `Link: <URL>; rel="next"`. */
static char *next_page(const struct http_response *response)
{
    const char *link = http_response_header(response, "link");

    return link && *link == '<' && strstr(link, "next") ? copy_bytes(link + 1, strcspn(link + 1, ">")) : NULL;
}

static int gather_names(struct registry *registry, struct registry_request request, const char *key,
                        struct string_list *names, struct error *err)
{
    AUTO_FREE char *next = NULL;

    for (int pages = 0; pages < MOST_PAGES; pages++) {
        AUTO_RESPONSE struct http_response response = {0};

        if (registry_get(registry, &request, &response, err) < 0)
            return -1;

        AUTO_JSON json_t *page = json_loadb(buffer_string(&response.body), response.body.size, 0, NULL);
        size_t index;
        json_t *name;

        if (!json_is_object(page))
            return error_set(err, ERROR_SYSTEM, "the registry's list of %s is malformed", key);
        json_array_foreach (json_object_get(page, key), index, name) {
            if (json_is_string(name))
                string_list_add(names, json_string_value(name));
        }
        free(next);
        request.location = next = next_page(&response);
        if (!next)
            return 0;
        if (names->count > (size_t)MOST_TAGS * MOST_PAGES)
            break;
    }
    return error_set(err, ERROR_INPUT, "the registry's list of %s is too long", key);
}

/* Names come from the registry, and go into URLs. */
static bool is_well_named(const char *place, const char *tag)
{
    AUTO_FREE char *text = format_string(OCI_SCHEME "%s:%s", place, tag);
    AUTO_BUNDLE_REFERENCE struct bundle_reference parsed = {0};
    struct error ignored;

    return bundle_reference_parse(&parsed, text, &ignored) == 0 && parsed.version &&
           strcmp(parsed.version, tag) == 0;
}

static int browse_tag(struct browsing *browsing, struct registry *registry, char *place, const char *tag,
                      struct error *err)
{
    AUTO_OCI_BUNDLE struct oci_bundle artifact = {0};

    if (++browsing->tags > MOST_TAGS)
        return error_set(err, ERROR_INPUT, "there are more than %d tags; name a longer path", MOST_TAGS);
    if (oci_bundle_describe(registry, tag, &artifact, err) < 0) {
        if (err->kind != ERROR_INPUT)
            return -1;
        if (err->code != EMEDIUMTYPE)
            log_warning("%s:%s is left out: %s", place, tag, err->message);
        return 0;
    }

    const struct bundle_reference pinned = {BUNDLE_FROM_REGISTRY, place, .pin = artifact.digest};
    AUTO_FREE char *text = bundle_reference_format(&pinned);
    AUTO_FREE char *name = bundle_reference_name(&pinned);

    json_object_update_missing_new(
        artifact.card, json_pack("{s:s, s:s, s:s, s:s, s:s}", "name", artifact.task ? artifact.task : name,
                                 "version", tag, "reference", text, "tag", tag, "origin", "registry"));
    return json_array_append(browsing->list, artifact.card);
}

static int browse_repository(struct browsing *browsing, char *place, struct error *err)
{
    AUTO_BUNDLE_REPOSITORY struct bundle_repository repository = {0};
    AUTO_STRINGS struct string_list tags = {0};

    if (bundle_repository_open(&repository, place, false, browsing->settings, err) < 0 ||
        gather_names(repository.registry, (struct registry_request){.path = "tags/list"}, "tags", &tags,
                     err) < 0)
        return -1;
    string_list_sort(&tags);
    for (size_t i = 0; i < tags.count; i++) {
        if (is_well_named(place, tags.items[i]) &&
            browse_tag(browsing, repository.registry, place, tags.items[i], err) < 0)
            return -1;
    }
    return 0;
}

static int browse_catalog(struct browsing *browsing, const char *path, struct error *err)
{
    AUTO_FREE char *host = copy_bytes(path, strcspn(path, "/"));
    AUTO_FREE char *prefix = format_string("%s/", path);
    AUTO_BUNDLE_REPOSITORY struct bundle_repository registry = {0};
    AUTO_STRINGS struct string_list names = {0};
    const struct registry_request request = {"", .location = "/v2/_catalog"};

    if (bundle_repository_open(&registry, host, false, browsing->settings, err) < 0)
        return -1;
    if (gather_names(registry.registry, request, "repositories", &names, err) < 0)
        return error_wrap(err,
                          "it is no repository that can be read, and the registry does not list its own");
    string_list_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *place = format_string("%s/%s", host, names.items[i]);

        if (!starts_with(place, prefix) || !is_well_named(place, "latest") ||
            browse_repository(browsing, place, err) == 0)
            continue;
        if (err->kind != ERROR_INPUT || browsing->tags > MOST_TAGS)
            return -1;
        log_warning("%s is left out: %s", place, err->message);
    }
    return 0;
}

int browse_registry(const char *text, const struct settings *settings, json_t *list, struct error *err)
{
    struct browsing browsing = {settings, list, 0};
    AUTO_FREE char *path = copy_string(text + (starts_with(text, OCI_SCHEME) ? strlen(OCI_SCHEME) : 0));

    if (ends_with(path, "/"))
        path[strlen(path) - 1] = '\0';

    AUTO_FREE char *inside = format_string("%s/any", path);

    if (!is_well_named(inside, "latest"))
        return error_set(err, ERROR_INPUT, "%s is neither a folder nor " OCI_SCHEME "HOST[/PATH]", text);
    if (strchr(path, '/')) {
        if (browse_repository(&browsing, path, err) == 0)
            return 0;
        if (err->kind != ERROR_INPUT || browsing.tags > 0)
            return error_wrap(err, "%s", text);
    }
    return browse_catalog(&browsing, path, err) < 0 ? error_wrap(err, "%s", text) : 0;
}

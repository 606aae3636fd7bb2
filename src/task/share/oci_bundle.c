#include "task/share/oci_bundle.h"

#include <inttypes.h>

#include "base/fiber.h"
#include "base/text.h"
#include "task/share/archive.h"
#include "task/share/card.h"

#define MANIFEST_TYPE "application/vnd.oci.image.manifest.v1+json"
/* Asked for too, so that an image is told from a name that is unknown. */
#define OTHER_TYPES                                                                                   \
    "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.v2+json, " \
    "application/vnd.docker.distribution.manifest.list.v2+json"
#define OUR_TYPES "application/vnd.rollcage.bundle."
#define ARTIFACT_TYPE OUR_TYPES "v1"
#define CONFIG_TYPE OUR_TYPES "config.v1+json"
#define LAYER_TYPE OUR_TYPES "layer.v1.tar"
#define ANNOTATION "org.opencontainers.image."
#define LARGEST_CONFIG (4 * MIB)

struct arrival {
    struct parcel *parcel;
    const struct oci_bundle *artifact;
    const struct bundle_reference *reference;
};

int bundle_repository_open(struct bundle_repository *repository, const char *place, bool is_for_pulling,
                           const struct settings *settings, struct error *err)
{
    const char *slash = strchrnul(place, '/');

    if (settings->offline)
        return error_set(err, ERROR_INPUT, "this takes the registry, and Rollcage is offline");
    repository->settings = *settings;
    if (!is_for_pulling)
        repository->settings.registry_mirror = NULL;
    repository->name.registry = copy_bytes(place, (size_t)(slash - place));
    repository->name.repository = copy_string(*slash ? slash + 1 : "");
    repository->registry = registry_open(&repository->settings, &repository->name, true, err);
    return repository->registry ? 0 : -1;
}

void bundle_repository_close(struct bundle_repository *repository)
{
    registry_close(&repository->registry);
    image_reference_free(&repository->name);
}

void oci_bundle_free(struct oci_bundle *artifact)
{
    free(artifact->digest);
    free(artifact->manifest);
    free(artifact->config);
    json_decref(artifact->card);
    free(artifact->task);
    free(artifact->layer_digest);
    *artifact = (struct oci_bundle){0};
}

static char *digest_of(const char *bytes, size_t size)
{
    char hash[HASH_SIZE];

    hash_bytes(bytes, size, hash);
    return format_string("sha256:%s", hash);
}

/* Nothing in it tells when or where it was made. */
void oci_bundle_compose(struct oci_bundle *artifact)
{
    const json_t *card = artifact->card;
    AUTO_JSON json_t *config = card_clean(card);

    if (artifact->task)
        json_object_set_new(config, "task", json_string(artifact->task));
    artifact->config = json_to_string(config);

    AUTO_FREE char *config_digest = digest_of(artifact->config, strlen(artifact->config));
    AUTO_JSON json_t *annotations = json_pack(
        "{s:s*, s:s*, s:s*, s:s*}", ANNOTATION "title", json_member_string(card, "name"),
        ANNOTATION "version", json_member_string(card, "version"), ANNOTATION "description",
        json_member_string(card, "description"), ANNOTATION "licenses", json_member_string(card, "license"));
    AUTO_JSON json_t *manifest =
        json_pack("{s:i, s:s, s:s, s:{s:s, s:s, s:I}, s:[{s:s, s:s, s:I, s:{s:s}}], s:O*}", "schemaVersion",
                  2, "mediaType", MANIFEST_TYPE, "artifactType", ARTIFACT_TYPE, "config", "mediaType",
                  CONFIG_TYPE, "digest", config_digest, "size", (json_int_t)strlen(artifact->config),
                  "layers", "mediaType", LAYER_TYPE, "digest", artifact->layer_digest, "size",
                  (json_int_t)artifact->layer_size, "annotations", ANNOTATION "title", "bundle.tar",
                  "annotations", json_object_size(annotations) > 0 ? annotations : NULL);

    artifact->manifest = json_to_string(manifest);
    artifact->digest = digest_of(artifact->manifest, strlen(artifact->manifest));
}

/* One try. An upload that broke cannot be used again, so each begins its own. */
static int upload_blob(struct registry *registry, const char *digest, struct registry_request content,
                       struct http_response *response, struct error *err)
{
    const struct registry_request begin = {"blobs/uploads/", .method = "POST", .body = &(struct buffer){0}};

    if (registry_try(registry, &begin, response, err) < 0)
        return -1;

    const char *location = http_response_header(response, "location");

    if (!location)
        return error_set(err, ERROR_SYSTEM, "the registry did not say where to upload");

    AUTO_FREE char *place =
        format_string("%s%cdigest=%s", location, strchr(location, '?') ? '&' : '?', digest);

    content.path = begin.path;
    content.location = place;
    content.method = "PUT";
    content.header = "Content-Type: application/octet-stream";
    return registry_try(registry, &content, response, err);
}

static int push_blob(struct registry *registry, const char *digest, struct registry_request content,
                     struct error *err)
{
    AUTO_FREE char *path = format_string("blobs/%s", digest);
    AUTO_RESPONSE struct http_response response = {0};

    /* Where a repository does not exist yet, some registries deny this, and the upload then tells. */
    if (registry_get(registry, &(struct registry_request){path, .method = "HEAD"}, &response, err) == 0)
        return 0;
    if (err->kind != ERROR_INPUT)
        return -1;
    for (int failures = 1; upload_blob(registry, digest, content, &response, err) < 0; failures++) {
        if (registry_back_off(failures, &response, err) < 0)
            return -1;
    }
    return 0;
}

int oci_bundle_push(struct registry *registry, const struct oci_bundle *artifact, int layer, const char *tag,
                    struct error *err)
{
    const struct buffer config = {.data = artifact->config, .size = strlen(artifact->config)};
    const struct buffer manifest = {.data = artifact->manifest, .size = strlen(artifact->manifest)};
    AUTO_FREE char *config_digest = digest_of(config.data, config.size);
    AUTO_FREE char *path = format_string("manifests/%s", tag);
    const struct registry_request put = {path, "Content-Type: " MANIFEST_TYPE, .method = "PUT",
                                         .body = &manifest};
    AUTO_RESPONSE struct http_response response = {0};

    if (push_blob(registry, artifact->layer_digest, (struct registry_request){.body_file = &layer}, err) <
            0 ||
        push_blob(registry, config_digest, (struct registry_request){.body = &config}, err) < 0 ||
        registry_get(registry, &put, &response, err) < 0)
        return -1;

    const char *stored = http_response_header(&response, "docker-content-digest");

    if (stored && image_is_digest(stored) && strcmp(stored, artifact->digest) != 0)
        return error_set(err, ERROR_SYSTEM, "the registry stored %s in place of %s", stored,
                         artifact->digest);
    return 0;
}

/* Returns the digest of what came. */
static char *get_manifest(struct registry *registry, const char *version, bool is_patient,
                          struct http_response *response, struct error *err)
{
    AUTO_FREE char *path = format_string("manifests/%s", version);
    const struct registry_request request = {path, .header = "Accept: " MANIFEST_TYPE ", " OTHER_TYPES};

    if ((is_patient ? registry_get : registry_try)(registry, &request, response, err) < 0)
        return NULL;
    return digest_of(buffer_string(&response->body), response->body.size);
}

char *oci_bundle_resolve(struct registry *registry, const char *tag, bool is_patient, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};

    return get_manifest(registry, tag, is_patient, &response, err);
}

static int refuse_mismatch(const char *what, const char *digest, struct error *err)
{
    return error_set(err, ERROR_SYSTEM, "the %s that the registry sent does not match %s", what, digest);
}

static bool is_descriptor(const json_t *descriptor, const char *type)
{
    const char *its_type = json_member_string(descriptor, "mediaType");
    const char *digest = json_member_string(descriptor, "digest");

    return its_type && strcmp(its_type, type) == 0 && digest && image_is_digest(digest) &&
           json_integer_value(json_object_get(descriptor, "size")) > 0;
}

static int check_manifest(const json_t *manifest, struct error *err)
{
    const json_t *config = json_object_get(manifest, "config");
    const json_t *layers = json_object_get(manifest, "layers");
    const char *type = json_member_string(config, "mediaType");

    if (!type || !starts_with(type, OUR_TYPES)) {
        error_fill(err, ERROR_INPUT, "it is not a bundle; for an image, use `rollcage image pull`");
        err->code = EMEDIUMTYPE;
        return -1;
    }
    if (strcmp(type, CONFIG_TYPE) != 0)
        return error_set(err, ERROR_INPUT, "its format, %.100s, needs a later Rollcage", type);
    if (!is_descriptor(config, CONFIG_TYPE) || json_member_number(config, "size", 0) > LARGEST_CONFIG ||
        json_array_size(layers) != 1 || !is_descriptor(json_array_get(layers, 0), LAYER_TYPE))
        return error_set(err, ERROR_INPUT, "its manifest is malformed");
    return 0;
}

static int get_config(struct registry *registry, const json_t *descriptor, struct oci_bundle *artifact,
                      struct error *err)
{
    const char *wanted = json_member_string(descriptor, "digest");
    AUTO_FREE char *path = format_string("blobs/%s", wanted);
    AUTO_RESPONSE struct http_response response = {0};

    if (registry_get(registry, &(struct registry_request){.path = path}, &response, err) < 0)
        return -1;

    AUTO_FREE char *digest = digest_of(buffer_string(&response.body), response.body.size);

    if (strcmp(digest, wanted) != 0 ||
        (double)response.body.size != json_member_number(descriptor, "size", 0))
        return refuse_mismatch("configuration", wanted, err);

    AUTO_JSON json_t *config = json_loadb(response.body.data, response.body.size, 0, NULL);
    const char *task = json_member_string(config, "task");

    if (!json_is_object(config) || (task && !bundle_name_is_plain(task)))
        return error_set(err, ERROR_INPUT, "its configuration is malformed");
    artifact->card = card_clean(config);
    artifact->task = copy_string(task);
    return 0;
}

int oci_bundle_describe(struct registry *registry, const char *version, struct oci_bundle *artifact,
                        struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};

    artifact->digest = get_manifest(registry, version, true, &response, err);
    if (!artifact->digest)
        return -1;
    if (image_is_digest(version) && strcmp(version, artifact->digest) != 0)
        return refuse_mismatch("manifest", version, err);

    AUTO_JSON json_t *manifest = json_loadb(buffer_string(&response.body), response.body.size, 0, NULL);
    const json_t *layer = json_array_get(json_object_get(manifest, "layers"), 0);

    if (check_manifest(manifest, err) < 0)
        return -1;
    artifact->layer_digest = copy_string(json_member_string(layer, "digest"));
    artifact->layer_size = (uint64_t)json_integer_value(json_object_get(layer, "size"));
    return get_config(registry, json_object_get(manifest, "config"), artifact, err);
}

static int receive_layer(void *argument, const char *bytes, size_t size, struct error *err)
{
    const struct arrival *arrival = argument;

    if (size > arrival->artifact->layer_size - arrival->parcel->size)
        return error_set(err, ERROR_INPUT,
                         "its layer has more than the %" PRIu64 " bytes that its manifest says",
                         arrival->artifact->layer_size);
    return parcel_receive(arrival->parcel, bytes, size, err);
}

static int download_layer(struct registry *registry, struct arrival *arrival, struct error *err)
{
    AUTO_FREE char *path = format_string("blobs/%s", arrival->artifact->layer_digest);
    const struct registry_request request = {path, .sink = receive_layer, .context = arrival};
    AUTO_RESPONSE struct http_response response = {0};

    for (int failures = 1; registry_try(registry, &request, &response, err) < 0; failures++) {
        if (registry_back_off(failures, &response, err) < 0)
            return -1;
        arrival->parcel->size = 0;
        if (ftruncate(arrival->parcel->tar, 0) < 0)
            return error_errno(err, "cannot store the bundle");
    }
    return 0;
}

/* Offloaded. Nothing is unpacked until all of it is known to be right. */
static int shelve_layer(void *argument, struct error *err)
{
    const struct arrival *arrival = argument;
    const struct oci_bundle *artifact = arrival->artifact;
    struct parcel *parcel = arrival->parcel;
    AUTO_FREE char *digest = parcel_digest(parcel, err);
    AUTO_FREE char *name = bundle_reference_name(arrival->reference);

    if (!digest)
        return -1;
    if (strcmp(digest, artifact->layer_digest) != 0 || parcel->size != artifact->layer_size)
        return refuse_mismatch("layer", artifact->layer_digest, err);
    if (parcel_unpack(parcel, parcel->tar, artifact->task ? artifact->task : name, err) < 0)
        return -1;
    return shelf_add(parcel, arrival->reference, artifact->card, err);
}

int oci_bundle_pull(struct registry *registry, const struct bundle_reference *reference,
                    const struct settings *settings, struct error *err)
{
    AUTO_OCI_BUNDLE struct oci_bundle artifact = {0};

    if (oci_bundle_describe(registry, reference->pin, &artifact, err) < 0 ||
        bundle_check_size(artifact.layer_size, settings, err) < 0)
        return -1;

    AUTO_PARCEL struct parcel *parcel = parcel_open(settings, err);
    struct arrival arrival = {parcel, &artifact, reference};

    if (!parcel || download_layer(registry, &arrival, err) < 0)
        return -1;
    return fiber_offload_long(shelve_layer, &arrival, err);
}

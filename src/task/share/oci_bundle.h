/* A bundle as an OCI artifact, whose format docs/sharing.md gives. Calls that take a registry suspend. */
#pragma once

#include "image/registry.h"
#include "task/share/shelf.h"

/* A repository, opened with the user's login. */
struct bundle_repository {
    struct settings settings; /* A shallow copy. */
    struct image_reference name;
    struct registry *registry;
};

#define AUTO_BUNDLE_REPOSITORY AUTO(bundle_repository_close)

/* Fills a zeroed struct, which must not move. `place` is HOST/REPOSITORY, or HOST alone. Contacts nothing.
 * Only a pull may go to the mirror of Docker Hub. */
int bundle_repository_open(struct bundle_repository *repository, const char *place, bool is_for_pulling,
                           const struct settings *settings, struct error *err);
void bundle_repository_close(struct bundle_repository *repository);

/* A zeroed struct is empty. It owns its members. */
struct oci_bundle {
    char *digest; /* Of the manifest. */
    char *manifest;
    char *config;
    json_t *card;
    char *task; /* If the bundle is a single task, its name. Otherwise NULL. */
    char *layer_digest;
    uint64_t layer_size;
};

#define AUTO_OCI_BUNDLE AUTO(oci_bundle_free)
void oci_bundle_free(struct oci_bundle *artifact);

/* Writes the configuration, manifest and digest from the other members. */
void oci_bundle_compose(struct oci_bundle *artifact);
int oci_bundle_push(struct registry *registry, const struct oci_bundle *artifact, int layer, const char *tag,
                    struct error *err);

/* The digest that a tag has now, which the caller frees. It tries once, unless `is_patient`. */
char *oci_bundle_resolve(struct registry *registry, const char *tag, bool is_patient, struct error *err);
/* Gets and checks all but the layer, by a tag or a digest. What is no bundle has code EMEDIUMTYPE. */
int oci_bundle_describe(struct registry *registry, const char *version, struct oci_bundle *artifact,
                        struct error *err);
/* Puts a pinned reference on the shelf. */
int oci_bundle_pull(struct registry *registry, const struct bundle_reference *reference,
                    const struct settings *settings, struct error *err);

/* Names of bundles that are not folders of this machine. docs/sharing.md gives their forms. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

#define OCI_SCHEME "oci://"

enum bundle_origin {
    BUNDLE_FROM_REGISTRY,
    BUNDLE_FROM_GIT,
    BUNDLE_FROM_UPLOAD, /* A client sent it to this home's server. */
};

/* A zeroed struct is empty. It owns its members. */
struct bundle_reference {
    enum bundle_origin origin;
    char *place;   /* HOST/REPOSITORY, a git URL, or an upload's name. */
    char *version; /* A tag or a revision, or NULL if none was written. */
    char *pin;     /* A digest or a commit, or NULL until it is known. */
    char *folder;  /* Within a git repository, or NULL. */
};

#define AUTO_BUNDLE_REFERENCE AUTO(bundle_reference_free)

/* Whether it starts with a scheme, and so can be nothing but a reference. */
bool bundle_reference_has_scheme(const char *text);
/* Whether it is USER@HOST:PATH, as scp and git write it. */
bool bundle_reference_is_scp_like(const char *text);
/* Whether it looks like HOST/REPOSITORY:TAG or USER@HOST:PATH, as a stored task's name also may. */
bool bundle_reference_is_short(const char *text);
/* Fills a zeroed struct, which the caller frees even on failure. Failure is ERROR_INPUT. */
int bundle_reference_parse(struct bundle_reference *reference, const char *text, struct error *err);
/* With its pin if it has one, and otherwise with its version. The caller frees it. */
char *bundle_reference_format(const struct bundle_reference *reference);
/* The last part of its place, as the name of a folder. The caller frees it. */
char *bundle_reference_name(const struct bundle_reference *reference);
void bundle_reference_free(struct bundle_reference *reference);

/* Whether it can be one name in a path, and a task's name. */
bool bundle_name_is_plain(const char *name);

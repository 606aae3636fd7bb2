/* Makes a folder into an artifact, and puts that in a registry. */
#pragma once

#include "task/share/archive.h"
#include "task/share/oci_bundle.h"

/*
 * Packs the folder into the parcel's tar, and unpacks that again to show that its tasks need nothing else.
 * Fills a zeroed artifact, but does not compose it. Blocks.
 */
int publish_pack(const char *folder, struct parcel *parcel, struct oci_bundle *artifact,
                 struct bundle_contents *contents, struct error *err);
/* Gives a reference that has no tag the card's version, or else "latest". */
int publish_choose_tag(struct bundle_reference *reference, const json_t *card, struct error *err);
/* Unless `may_replace`, it moves no tag but a bundle's "latest". Suspends. */
int publish_send(const struct bundle_reference *reference, const struct oci_bundle *artifact,
                 const struct parcel *parcel, bool may_replace, struct error *err);

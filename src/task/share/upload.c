#include "task/share/upload.h"

#include "base/fiber.h"
#include "task/share/card.h"

struct upload {
    struct parcel *parcel;
    struct bundle_reference reference;
};

/* Offloaded. */
static int shelve_upload(void *argument, struct error *err)
{
    struct upload *upload = argument;
    struct parcel *parcel = upload->parcel;

    upload->reference.pin = parcel_digest(parcel, err);
    if (!upload->reference.pin)
        return -1;

    AUTO_FREE char *known = shelf_find(&upload->reference, parcel->settings);

    if (known)
        return 0;
    if (parcel_unpack(parcel, parcel->tar, upload->reference.place, err) < 0)
        return -1;

    AUTO_JSON json_t *card = card_read_if_sound(parcel->files, parcel->settings);

    return shelf_add(parcel, &upload->reference, card, err);
}

char *upload_shelve(struct parcel *parcel, const char *name, struct error *err)
{
    struct upload upload = {parcel, {BUNDLE_FROM_UPLOAD, .place = copy_string(name)}};
    char *text = fiber_offload_long(shelve_upload, &upload, err) < 0
                     ? NULL
                     : bundle_reference_format(&upload.reference);

    bundle_reference_free(&upload.reference);
    return text;
}

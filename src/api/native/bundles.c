/* The route by which a client on another machine brings its tasks. */
#include "api/native/runs.h"
#include "task/share/upload.h"

#define PIECE_SIZE (256 * KIB)

static int upload_bundle(struct call *call, struct error *err)
{
    const char *name = call->path[0];

    if (!runs_of_call(call, err))
        return -1;
    if (!bundle_name_is_plain(name))
        return error_set(err, ERROR_INPUT, "a bundle's name must suit a folder, and be UTF-8");

    AUTO_PARCEL struct parcel *parcel = parcel_open(call->api->settings, err);
    AUTO_FREE char *piece = reallocate(NULL, PIECE_SIZE, 1);

    if (!parcel)
        return -1;
    for (ssize_t size; (size = http_read(call->http, piece, PIECE_SIZE, err)) != 0;) {
        if (size < 0 || parcel_receive(parcel, piece, (size_t)size, err) < 0)
            return -1;
    }

    AUTO_FREE char *reference = upload_shelve(parcel, name, err);

    call->reply = reference ? json_pack("{s:s}", "reference", reference) : NULL;
    return reference ? 0 : -1;
}

static const struct field upload_output[] = {
    {"reference", FIELD_TEXT, "A target for a run. The same tar and name always give the same one.",
     .required = true},
    {0},
};

const struct route bundle_routes[] = {
    {"PUT", "/v1/bundles/{name}", "upload_bundle",
     "Keeps a folder of tasks for runs, from a tar of what it holds, which may be compressed.",
     ROUTE_RAW_BODY, .output = upload_output, .body_type = TAR_TYPE, .run = upload_bundle},
    {0},
};

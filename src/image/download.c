#include "image/download.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fiber.h"
#include "base/text.h"
#include "store/objects.h"

#define BUSY_PAUSE_SECONDS 0.05
#define PARTIAL_CONTENT 206
#define RANGE_NOT_SATISFIABLE 416

struct download {
    struct registry *registry;
    const char *home;
    const struct stored_layer *layer;
    uint64_t *received;

    int held;
    struct object_draft *draft;
    bool pieced; /* The draft has bytes from before the last response. */

    struct http_response response;
    bool body_started;
    const char *bytes; /* On their way to the draft. */
    size_t size;
};

static void download_free(struct download *download)
{
    close_fd(&download->held);
    object_draft_free(&download->draft);
    http_response_free(&download->response);
}

/* Returns 1, 0 if there is no such object, or -1. */
static int hold_object(struct download *download, struct error *err)
{
    struct stat status;

    download->held = object_hold(download->home, LAYER_OBJECTS, download->layer->object, err);
    if (download->held < 0)
        return err->code == ENOENT ? 0 : -1;
    if (fstat(download->held, &status) == 0 && (uint64_t)status.st_size == download->layer->size)
        return 1;
    /* The object or the manifest is wrong, and a download will tell which. */
    close_fd(&download->held);
    return 0;
}

/* Gets the object or the right to write it. */
static int claim(void *argument, struct error *err)
{
    struct download *download = argument;
    int found = hold_object(download, err);

    if (found != 0)
        return found;
    download->draft = object_draft_resume(download->home, LAYER_OBJECTS, download->layer->object, err);
    /* Whoever had the draft before may have just finished. */
    return download->draft ? hold_object(download, err) : -1;
}

static int restart(void *argument, struct error *err)
{
    struct download *download = argument;

    download->pieced = false;
    return object_draft_restart(download->draft, err);
}

static int write_bytes(void *argument, struct error *err)
{
    struct download *download = argument;

    return object_draft_write(download->draft, download->bytes, download->size, err);
}

/* A server may ignore a range, and send the whole. */
static int start_body(struct download *download, struct error *err)
{
    uint64_t offset = object_draft_size(download->draft);
    AUTO_FREE char *expected = format_string("bytes %" PRIu64 "-", offset);
    const char *range = http_response_header(&download->response, "content-range");

    download->body_started = true;
    download->pieced = offset > 0;
    if (download->response.status != PARTIAL_CONTENT)
        return offset > 0 ? fiber_offload(restart, download, err) : 0;
    if (range && starts_with(range, expected))
        return 0;
    error_fill(err, ERROR_SYSTEM, "the registry sent another range than was asked for");
    err->code = ERANGE;
    return -1;
}

static int receive(void *argument, const char *bytes, size_t size, struct error *err)
{
    struct download *download = argument;

    if (!download->body_started && start_body(download, err) < 0)
        return -1;
    if (size > download->layer->size - object_draft_size(download->draft)) {
        error_fill(err, ERROR_INPUT, "it has more than the %" PRIu64 " bytes that the manifest says",
                   download->layer->size);
        err->code = EFBIG;
        return -1;
    }
    download->bytes = bytes;
    download->size = size;
    if (fiber_offload(write_bytes, download, err) < 0)
        return -1;
    *download->received = object_draft_size(download->draft);
    return 0;
}

static int request_rest(struct download *download, struct error *err)
{
    uint64_t offset = object_draft_size(download->draft);
    AUTO_FREE char *path = format_string("blobs/sha256:%s", download->layer->object);
    AUTO_FREE char *range = format_string("Range: bytes=%" PRIu64 "-", offset);
    struct registry_request request = {path, offset > 0 ? range : NULL, receive, .context = download};

    download->body_started = false;
    if (registry_try(download->registry, &request, &download->response, err) == 0)
        return 0;
    if (offset == 0 || (download->response.status != RANGE_NOT_SATISFIABLE && err->code != ERANGE))
        return -1;
    if (fiber_offload(restart, download, err) == 0)
        err->code = EAGAIN;
    return -1;
}

static int fill_draft(struct download *download, struct error *err)
{
    uint64_t size = download->layer->size;
    uint64_t furthest = 0;
    int failures = 0;

    while (object_draft_size(download->draft) < size) {
        if (request_rest(download, err) == 0) {
            if (object_draft_size(download->draft) == size)
                break;
            error_fill(err, ERROR_SYSTEM,
                       "the registry sent %" PRIu64 " of the %" PRIu64 " bytes that the manifest says",
                       object_draft_size(download->draft), size);
            err->code = EAGAIN;
        }
        /* A poor line may break any number of times, so long as each try gets further. */
        if (object_draft_size(download->draft) > furthest + MIB) {
            furthest = object_draft_size(download->draft);
            failures = 0;
        }
        if (registry_back_off(++failures, &download->response, err) < 0)
            return -1;
    }
    return 0;
}

/* Returns 1 after storing the object, 0 if the bytes are not the object's, or -1. */
static int commit(void *argument, struct error *err)
{
    struct download *download = argument;
    char hash[HASH_SIZE];
    uint64_t size;

    if (object_draft_seal(download->draft, hash, &size, err) < 0)
        return -1;
    if (strcmp(hash, download->layer->object) != 0 || size != download->layer->size)
        return object_draft_restart(download->draft, err);
    download->held = object_draft_commit_held(download->draft, err);
    return download->held < 0 ? -1 : 1;
}

static int fetch_object(struct download *download, struct error *err)
{
    *download->received = object_draft_size(download->draft);
    download->pieced = *download->received > 0;
    /* What was there before is not trusted: if the whole is wrong, it is fetched once more in one piece. */
    for (int round = 0; round == 0 || (round == 1 && download->pieced); round++) {
        int stored = fill_draft(download, err) < 0 ? -1 : fiber_offload_long(commit, download, err);

        if (stored != 0)
            return stored;
    }
    return error_set(err, ERROR_SYSTEM, "the bytes that the registry sent do not match that digest");
}

int layer_download(struct registry *registry, const char *home, const struct stored_layer *layer,
                   uint64_t *received, struct error *err)
{
    AUTO(download_free)
    struct download download = {
        .registry = registry, .home = home, .layer = layer, .received = received, .held = -1};

    while (fiber_offload_long(claim, &download, err) < 0) {
        if (err->code != EBUSY || fiber_sleep_until(deadline_in(BUSY_PAUSE_SECONDS), err) < 0)
            return -1;
    }
    if (download.held < 0 && fetch_object(&download, err) < 0)
        return -1;
    *received = layer->size;
    return take_fd(&download.held);
}

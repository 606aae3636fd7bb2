#include "base/capture.h"

#include <inttypes.h>

#include "base/redaction.h"

static size_t tail_limit(const struct capture *capture)
{
    return capture->limit - capture->limit / 2;
}

void capture_add(struct capture *capture, const char *bytes, size_t size)
{
    size_t room = capture->limit / 2 - capture->head.size;
    size_t for_head = size < room ? size : room;

    capture->total += size;
    buffer_append(&capture->head, bytes, for_head);
    buffer_append(&capture->tail, bytes + for_head, size - for_head);
    /* Trimming only at twice the limit moves each byte at most once. */
    if (capture->tail.size > 2 * tail_limit(capture))
        buffer_consume(&capture->tail, capture->tail.size - tail_limit(capture));
}

bool capture_truncated(const struct capture *capture)
{
    return capture->total > capture->limit;
}

void capture_render(const struct capture *capture, struct buffer *output)
{
    const char *end = buffer_string(&capture->tail) + capture->tail.size;
    size_t first = capture->head.size;
    size_t last = capture->tail.size;

    /* Part of a secret would not be known for one. */
    if (capture_truncated(capture)) {
        first -= redaction_before_cut(buffer_string(&capture->head), first);
        last = tail_limit(capture) - redaction_after_cut(end - tail_limit(capture), tail_limit(capture));
    }
    buffer_append(output, capture->head.data, first);
    if (capture_truncated(capture))
        buffer_printf(output, "\n[truncated: %" PRIu64 " of %" PRIu64 " bytes omitted]\n",
                      capture->total - first - last, capture->total);
    buffer_append(output, end - last, last);
}

void capture_free(struct capture *capture)
{
    buffer_free(&capture->head);
    buffer_free(&capture->tail);
    capture->total = 0;
}

#include "service/backlog.h"

#include <inttypes.h>
#include <math.h>

#include "base/fiber.h"
#include "episode/bucket_checkpoints.h"
#include "image/bucket_images.h"
#include "rollout/bucket_journal.h"
#include "service/bucket_rows.h"

#define SHORTEST_ROUND_SECONDS 0.2
#define LONGEST_ROUND_SECONDS 15

static const struct sent_kind *const kinds[] = {&sent_runs, &sent_episodes,    &sent_images,
                                                &sent_kept, &sent_checkpoints, &sent_resumes};

struct page {
    const struct sent_kind *kind;
    int64_t after; /* The numbers of the notes that are to go. */
    int64_t last;
    struct string_list keys;
};

struct census {
    int64_t count;
    int64_t last;
};

static int take_census(struct catalog *catalog, void *argument, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT count(*), max(number) FROM unsent", "");

    if (catalog_step(catalog, query, err) < 0)
        return -1;
    *(struct census *)argument =
        (struct census){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1)};
    return 0;
}

static int read_page(struct catalog *catalog, void *argument, struct error *err)
{
    struct page *page = argument;
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT key, number FROM unsent WHERE +kind = ? AND number > ? AND number <= ? ORDER BY number"
        " LIMIT max(?, 1)",
        "siii", page->kind->name, page->after, page->last, (int64_t)page->kind->most_keys);
    int found;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        string_list_add(&page->keys, catalog_text(query, 0));
        page->after = sqlite3_column_int64(query, 1);
    }
    return found < 0 ? -1 : page->keys.count > 0;
}

static int send_up_to(int64_t last, uint64_t *sent, struct error *err)
{
    int more = 0;

    for (size_t i = 0; more == 0 && last > 0 && i < COUNT_OF(kinds); i++) {
        struct page page = {kinds[i], .last = last};

        do {
            more = bucket_work(read_page, &page, err);
            if (more > 0 && unsent_send(kinds[i], &page.keys, err) < 0)
                more = -1;
            *sent += more > 0 ? page.keys.count : 0;
            string_list_free(&page.keys);
        } while (more > 0);
    }
    return more;
}

int backlog_send(uint64_t *sent, struct error *err)
{
    struct census census = {0};
    struct error ignored;

    bucket_try_again();
    if (bucket_work(take_census, &census, err) < 0)
        return -1;
    if (send_up_to(census.last, sent, err) == 0)
        return 0;
    bucket_work(take_census, &census, &ignored);
    return error_wrap(err, "%" PRId64 " record%s only in this home, until `rollcage store send`",
                      census.count, census.count == 1 ? " is" : "s are");
}

static int note_everything(void *catalog, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        AUTO_QUERY sqlite3_stmt *query = catalog_query(catalog, err, kinds[i]->every_key, "");
        int found;

        while ((found = catalog_step(catalog, query, err)) > 0) {
            if (unsent_add(catalog, kinds[i], catalog_text(query, 0), err) < 0)
                return -1;
        }
        if (found < 0)
            return -1;
    }
    return 0;
}

static int add_everything(struct catalog *catalog, void *unused, struct error *err)
{
    (void)unused;
    return catalog_transaction(catalog, note_everything, catalog, err);
}

int backlog_add_everything(struct error *err)
{
    return bucket_work(add_everything, NULL, err);
}

/* Each round takes only what the last one saw, since whoever added a newer note is likely to be sending it.
 */
void backlog_watch(void *unused)
{
    double pause =
        fmax(SHORTEST_ROUND_SECONDS, fmin(bucket_settings()->store.retry_seconds, LONGEST_ROUND_SECONDS));
    struct census census = {0};
    uint64_t sent = 0;
    struct error err;

    (void)unused;
    do {
        if (send_up_to(census.last, &sent, &err) < 0)
            unsent_warn(&err);
        if (bucket_work(take_census, &census, &err) < 0)
            unsent_warn(&err);
    } while (fiber_sleep_until(deadline_in(pause), &err) == 0);
}

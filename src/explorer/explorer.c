/* One fiber, the indexer, opens both connections and fills the index. It works only after a question. */
#include "explorer/explorer.h"

#include "base/fiber.h"
#include "explorer/index.h"
#include "store/queue.h"

/* How long a question waits for the indexer, which is time enough for what a live run adds between two. */
#define CATCH_UP_SECONDS 0.05

struct explorer {
    const char *home;
    struct catalog *writer;
    struct catalog_queue *reader;
    struct fiber *indexer;

    bool is_wanted;
    bool is_busy;
    bool has_failed;
    struct error failure;
    struct condition changed;
};

struct asking {
    const char *home;
    explorer_question *question;
    const void *argument;
    json_t *answer;
};

struct opening {
    const char *home;
    struct catalog *writer;
    struct catalog *reader;
};

static int open_both(void *argument, struct error *err)
{
    struct opening *opening = argument;

    opening->writer = index_open(opening->home, err);
    opening->reader = opening->writer ? index_open(opening->home, err) : NULL;
    if (opening->reader)
        return 0;
    catalog_close(opening->writer);
    return -1;
}

static int advance(void *writer, struct error *err)
{
    return index_advance(writer, err);
}

static int catch_up(struct explorer *explorer, struct error *err)
{
    struct opening opening = {.home = explorer->home};
    int result;

    if (!explorer->reader) {
        if (fiber_offload(open_both, &opening, err) < 0)
            return -1;
        explorer->writer = opening.writer;
        explorer->reader = catalog_queue_new(opening.reader);
        condition_wake_all(&explorer->changed);
    }
    do
        result = fiber_offload(advance, explorer->writer, err);
    while (result > 0 && !fiber_cancelled());
    return result;
}

static void keep_index(void *argument)
{
    struct explorer *explorer = argument;
    struct error err;

    do {
        while (explorer->is_wanted && !fiber_cancelled()) {
            explorer->is_wanted = false;
            explorer->has_failed = catch_up(explorer, &err) < 0;
            if (explorer->has_failed)
                explorer->failure = err;
        }
        explorer->is_busy = false;
        condition_wake_all(&explorer->changed);
    } while (condition_wait(&explorer->changed, NO_DEADLINE, &err) == 0);
}

static int wait_for_index(struct explorer *explorer, struct error *err)
{
    deadline_t deadline = deadline_in(CATCH_UP_SECONDS);

    explorer->is_wanted = true;
    explorer->is_busy = true;
    condition_wake_all(&explorer->changed);
    if (!explorer->indexer)
        explorer->indexer = fiber_start(keep_index, explorer);
    while (explorer->is_busy) {
        if (condition_wait(&explorer->changed, explorer->reader ? deadline : NO_DEADLINE, err) < 0)
            return err->kind == ERROR_TIMEOUT ? 0 : -1;
    }
    if (explorer->has_failed)
        *err = explorer->failure;
    return explorer->has_failed ? -1 : 0;
}

/* In one transaction, so that the answer and its `pending` are of the same moment. */
static int answer(struct catalog *catalog, void *argument, struct error *err)
{
    struct asking *asking = argument;
    struct error ignored;
    int64_t pending;

    if (catalog_execute(catalog, "BEGIN", err) < 0)
        return -1;
    if (index_count_pending(catalog, &pending, err) == 0)
        asking->answer = asking->question(&(struct records){catalog, asking->home}, asking->argument, err);
    catalog_execute(catalog, "ROLLBACK", &ignored);
    if (!asking->answer)
        return -1;
    json_object_set_new(asking->answer, "pending", json_integer(pending));
    return 0;
}

json_t *explorer_ask(struct explorer *explorer, explorer_question *question, const void *argument,
                     struct error *err)
{
    struct asking asking = {explorer->home, question, argument, NULL};

    if (wait_for_index(explorer, err) == 0)
        catalog_queue_read(explorer->reader, answer, &asking, err);
    if (!asking.answer && explorer->reader)
        index_explain(err);
    return asking.answer;
}

struct explorer *explorer_new(const char *home)
{
    struct explorer *explorer = allocate(sizeof *explorer);

    explorer->home = home;
    return explorer;
}

void explorer_free(struct explorer *explorer)
{
    if (!explorer)
        return;
    if (explorer->indexer) {
        fiber_cancel(explorer->indexer);
        fiber_join(explorer->indexer);
    }
    catalog_queue_free(explorer->reader);
    catalog_close(explorer->writer);
    free(explorer);
}

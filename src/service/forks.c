/* Checkpoints of served sandboxes, and the sandboxes that start from them. */
#include "service/state.h"

#include <stdio.h>
#include <string.h>

#include "service/bucket_rows.h"
#include "service/keeping.h"
#include "service/rows.h"

#define STARTS_AT_ONCE 8

void checkpoint_facts_free(struct checkpoint_facts *facts)
{
    free(facts->name);
    free(facts->reason);
    terms_free(&facts->terms);
}

void checkpoint_facts_take(struct checkpoint_facts *facts, struct row *row)
{
    *facts = (struct checkpoint_facts){.name = take_pointer(&row->name),
                                       .terms = row->facts.terms,
                                       .created_at = row->facts.created_at,
                                       .kept = row->kept,
                                       .reason = take_pointer(&row->reason)};
    row->facts.terms = (struct terms){0};
    memcpy(facts->id, row->facts.id, ID_SIZE);
    memcpy(facts->sandbox, row->sandbox, ID_SIZE);
}

int lease_checkpoint(struct lease *lease, const char *name, enum keep keep, struct checkpoint_facts *facts,
                     struct error *err)
{
    struct keeping keeping = {.keep = keep};
    AUTO_MOMENT struct moment_kept moment = {0};
    AUTO_ROW struct row row = {.facts.created_at = clock_wall(), .name = copy_string(name)};

    id_generate(row.facts.id);
    terms_copy(&row.facts.terms, &lease->facts.terms);
    memcpy(row.sandbox, lease->facts.id, ID_SIZE);
    if (lease_take_moment(lease, &keeping, &moment, err) < 0)
        return -1;
    row_set_kept(&row, &keeping, &moment.shell);
    if (checkpoint_store(moment.checkpoint, row_add, &(struct new_row){&row, lease->image}, err) < 0)
        return -1;
    lease->service->numbers.checkpoints++;
    if (unsent_send_one(&sent_checkpoints, row.facts.id, err) < 0)
        return error_wrap(err, "the checkpoint %s is only in this server's home so far", row.facts.id);
    checkpoint_facts_take(facts, &row);
    return 0;
}

/* Sandboxes that start from one checkpoint. Their places have been admitted. */
struct litter {
    struct service *service;
    const struct moment_kept *moment;
    struct held_image *image;
    const struct terms *terms;
    struct lease **children;
    size_t count;

    size_t begun;
    bool has_failed;
    struct error *err;
};

static void start_children(void *argument)
{
    struct litter *litter = argument;
    struct error err;

    while (litter->begun < litter->count && !litter->has_failed) {
        struct lease *child = litter->children[litter->begun++] = lease_new(litter->service, litter->terms);

        if (lease_start_from(child, held_image_share(litter->image), litter->moment, &err) == 0)
            continue;
        litter->has_failed = true;
        *litter->err = err;
    }
}

static int start_litter(struct litter *litter)
{
    struct fiber *helpers[STARTS_AT_ONCE - 1];
    size_t helper_count = 0;

    while (helper_count < COUNT_OF(helpers) && helper_count + 1 < litter->count)
        helpers[helper_count++] = fiber_start(start_children, litter);
    start_children(litter);
    while (helper_count > 0)
        fiber_join(helpers[--helper_count]);
    admission_leave(litter->service->admission, litter->count - litter->begun);
    for (size_t i = 0; i < litter->begun; i++) {
        if (litter->has_failed)
            lease_release(&litter->children[i]);
        else
            lease_set_state(litter->children[i], LEASE_RUNNING);
    }
    litter->service->numbers.created += litter->has_failed ? 0 : litter->count;
    return litter->has_failed ? -1 : 0;
}

int lease_fork(struct lease *lease, const struct terms *terms, struct lease **children, size_t count,
               struct keeping *keeping, struct error *err)
{
    struct service *service = lease->service;
    AUTO_MOMENT struct moment_kept moment = {0};

    if (admission_check_size(service->admission, count + 1, err) < 0 ||
        admission_enter(service->admission, count, err) < 0)
        return -1;
    if (lease_take_moment(lease, keeping, &moment, err) < 0) {
        admission_leave(service->admission, count);
        return -1;
    }
    service->numbers.checkpoints++;
    if (start_litter(&(struct litter){service, &moment, lease->image, terms, children, count, .err = err}) <
        0)
        return -1;
    for (size_t i = 0; i < count && keeping->kept == KEPT_PROCESSES; i++) {
        keeping->kept = children[i]->kept;
        if (children[i]->reason)
            snprintf(keeping->reason, sizeof keeping->reason, "%s", children[i]->reason);
    }
    return 0;
}

static int find_row(struct service *service, catalog_work *work, const char *key, struct row *row,
                    struct error *err)
{
    struct row_request request = {key, .row = row};
    int (*submit)(struct catalog_queue *, catalog_work *, void *, struct error *) =
        work == row_read ? catalog_queue_read : catalog_queue_write;
    int found = submit(service->queue, work, &request, err);

    if (found == 0 && (found = bucket_checkpoint_fetch(key, err)) > 0)
        found = submit(service->queue, work, &request, err);
    if (found == 0) {
        error_fill(err, ERROR_INPUT, "there is no checkpoint %.200s", key);
        err->code = ENOENT;
    }
    return found > 0 ? 0 : -1;
}

struct lease *lease_restore(struct service *service, const char *checkpoint, const struct terms *terms,
                            struct error *err)
{
    AUTO_ROW struct row row = {0};
    struct lease *lease = NULL;

    if (find_row(service, row_read, checkpoint, &row, err) < 0)
        return NULL;

    AUTO_HELD_IMAGE struct held_image *image = held_image_get_kept(service->images, row.image, err);
    AUTO_MOMENT struct moment_kept moment = {0};
    struct keeping keeping;

    if (!image || moment_load(service, &row, &keeping, &moment, err) < 0 ||
        admission_enter(service->admission, 1, err) < 0)
        return NULL;
    start_litter(&(struct litter){service, &moment, image, terms, &lease, 1, .err = err});
    return lease;
}

int service_find_checkpoint(struct service *service, const char *checkpoint, struct checkpoint_facts *facts,
                            struct error *err)
{
    AUTO_ROW struct row row = {0};

    if (find_row(service, row_read, checkpoint, &row, err) < 0)
        return -1;
    checkpoint_facts_take(facts, &row);
    return 0;
}

int service_remove_checkpoint(struct service *service, const char *checkpoint, struct error *err)
{
    AUTO_ROW struct row row = {0};

    if (find_row(service, row_delete, checkpoint, &row, err) < 0)
        return -1;
    checkpoints_forget(service->checkpoints, row.changes);
    unsent_offer(&sent_checkpoints, row.facts.id);
    return 0;
}

#include "image/intake.h"

#include "base/fiber.h"
#include "image/bucket_images.h"
#include "image/job.h"
#include "image/stack.h"
#include "store/catalog.h"

#define BUSY_PAUSE_SECONDS 0.02

struct intake {
    const struct layer_cache *cache;
    const struct stored_layer *layer;
    bool is_proved;
    struct catalog *catalog;
    struct image_record *record;
};

static int work_patiently(int (*work)(void *argument, struct error *err), struct intake *intake,
                          struct error *err)
{
    int result;

    while ((result = fiber_offload_long(work, intake, err)) < 0 && err->code == EBUSY) {
        /* The other may be waiting for room that this job holds. */
        if (cache_has_other_waiter(intake->cache))
            return cache_busy(err);
        if (fiber_sleep_until(deadline_in(BUSY_PAUSE_SECONDS), err) < 0)
            return -1;
    }
    return result;
}

static int hold_layer(void *argument, struct error *err)
{
    const struct intake *intake = argument;

    if (intake->is_proved)
        return layer_cache_hold(intake->cache, intake->layer, err);
    return layer_cache_hold_new(intake->cache, intake->layer, err);
}

int intake_layer(const struct layer_cache *cache, const struct stored_layer *layer, bool is_proved,
                 struct error *err)
{
    return work_patiently(hold_layer,
                          &(struct intake){.cache = cache, .layer = layer, .is_proved = is_proved}, err);
}

static int write_record(void *argument, struct error *err)
{
    const struct intake *intake = argument;

    return image_record_publish(intake->catalog, intake->record, err);
}

static int stack_and_write(void *argument, struct error *err)
{
    struct intake *intake = argument;
    struct image_record *record = intake->record;
    AUTO_LAYER_STACK struct layer_stack stack = {0};

    if (layer_stack_hold(intake->cache, record->layers, record->layer_count, &stack, err) < 0)
        return -1;
    record->created_at = clock_wall();
    return catalog_transaction(intake->catalog, write_record, intake, err);
}

int intake_record(const struct layer_cache *cache, struct catalog *catalog, struct image_record *record,
                  struct error *err)
{
    struct intake intake = {.cache = cache, .catalog = catalog, .record = record};

    if (work_patiently(stack_and_write, &intake, err) < 0)
        return -1;
    unsent_offer(&sent_images, record->name);
    return 0;
}

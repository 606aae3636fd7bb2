#include "service/state.h"

#include "service/backlog.h"
#include "service/rows.h"
#include "store/bucket/bucket.h"

static int open_parts(struct service *service, const char *provider, const struct identity *identity,
                      struct error *err)
{
    const struct settings *settings = service->settings;

    service->catalog = catalog_open(settings->home, err);

    struct catalog *shared = service->catalog ? catalog_open_another(service->catalog, err) : NULL;

    if (!shared)
        return -1;
    service->queue = catalog_queue_new(shared);
    service->image_store = image_store_open(settings, identity, service->catalog, err);
    if (!service->image_store)
        return -1;
    service->images = held_images_new(service->image_store);
    service->provider = provider_open(provider, settings, identity, err);
    if (!service->provider)
        return -1;
    service->checkpoints = checkpoints_open(settings, identity, service->queue, err);
    return service->checkpoints ? 0 : -1;
}

struct service *service_open(const char *provider, const struct settings *settings,
                             const struct identity *identity, struct error *err)
{
    struct service *service = allocate(sizeof *service);

    service->settings = settings;
    service->admission = admission_open(settings);
    TAILQ_INIT(&service->by_age);
    if (open_parts(service, provider, identity, err) < 0) {
        service_close(service);
        return NULL;
    }
    service->sweeper = fiber_start(sweeper_run, service);
    service->sender = bucket_is_set() ? fiber_start(backlog_watch, NULL) : NULL;
    return service;
}

void service_drain(struct service *service)
{
    service->is_draining = true;
    admission_stop(service->admission);
}

size_t service_close(struct service *service)
{
    if (!service)
        return 0;
    service_drain(service);
    if (service->sweeper) {
        fiber_cancel(service->sweeper);
        fiber_join(service->sweeper);
    }
    if (service->sender) {
        fiber_cancel(service->sender);
        fiber_join(service->sender);
    }
    provider_close(service->provider);
    checkpoints_close(service->checkpoints);
    held_images_free(service->images);
    image_store_close(service->image_store);
    catalog_queue_free(service->queue);
    if (service->catalog)
        catalog_close(service->catalog);
    admission_close(service->admission);

    size_t unparked = service->unparked;

    free(service);
    return unparked;
}

int service_count(struct service *service, struct service_numbers *numbers, struct error *err)
{
    struct admission_numbers admission = admission_count(service->admission);

    *numbers = service->numbers;
    numbers->capacity = admission.capacity;
    numbers->waiting = admission.waiting;
    numbers->refused = admission.refused;
    return catalog_queue_read(service->queue, rows_count_parked, &numbers->parked, err);
}

#include "base/text.h"
#include "task/compose/parts.h"

static const struct toml_key top_keys[] = {
    {"services", toml_read_anything, 0, NULL},
    {"networks", toml_read_anything, 0, NULL},
    {"volumes", toml_read_anything, 0, NULL},
    {"version", toml_read_anything, 0, NULL},
    {"name", toml_read_anything, 0, NULL},
    {"include", compose_refuse, 0, NULL},
    {"configs", compose_refuse, 0, NULL},
    {"secrets", compose_refuse, 0, NULL},
    {0},
};

struct compose_service *compose_find(const struct compose *compose, const char *name)
{
    for (size_t i = 0; compose && i < compose->count; i++) {
        if (strcmp(compose->services[i].service->name, name) == 0)
            return &compose->services[i];
    }
    return NULL;
}

static int add_service(struct compose *compose, const char *name, const struct toml_value *table,
                       struct error *err)
{
    bool is_main = strcmp(name, MAIN_SERVICE) == 0;

    if (table && compose->count == MOST_SERVICES)
        return toml_fail(table, err, "a task may have %d services at most", MOST_SERVICES);
    compose->services = grow_array(compose->services, compose->count, sizeof *compose->services);

    struct compose_service *own = &compose->services[compose->count++];

    *own = (struct compose_service){table, service_new(name), .limits = compose->folder->settings->limits};
    own->service->role = is_main ? SERVICE_WORKPLACE : SERVICE_SERVER;
    own->service->defers_health = true;
    if (service_add_name(own->service, name, table, err) < 0 || compose_read_service(compose, own, err) < 0)
        return -1;
    if (is_main)
        own->service->restarts = 0;
    return is_main || own->image || own->context ? 0 : toml_fail(table, err, "needs an image or a build");
}

static int read_services(struct compose *compose, struct error *err)
{
    const struct toml_value *services = toml_get(compose->root, "services");

    if (services && toml_expect(services, TOML_TABLE, "a mapping", err) < 0)
        return -1;
    for (size_t i = 0; services && i < services->count; i++) {
        const struct toml_value *table = &services->items[i];
        const struct toml_value *profiles = toml_get(table, "profiles");

        /* Harbor turns on no profile. */
        if ((!profiles || profiles->count == 0) && add_service(compose, table->key, table, err) < 0)
            return -1;
    }
    return compose_find(compose, MAIN_SERVICE) ? 0 : add_service(compose, MAIN_SERVICE, NULL, err);
}

static int check_dependencies(const struct compose *compose, const struct compose_service *service,
                              struct error *err)
{
    for (size_t i = 0; i < service->dependency_count; i++) {
        const struct dependency *dependency = &service->dependencies[i];
        const struct compose_service *other = compose_find(compose, dependency->name);

        if (!other && !dependency->is_optional)
            return toml_fail(dependency->place, err, "there is no service %s, or it has a profile",
                             dependency->name);
        if (!other || !dependency->until_finished)
            continue;
        if (other->service->role == SERVICE_WORKPLACE)
            return toml_fail(dependency->place, err, "main runs until the episode ends");
        other->service->role = SERVICE_JOB;
    }
    return 0;
}

/* The first of its dependencies that is not among the first `placed` services, or NULL. */
static const struct dependency *find_unplaced(const struct compose *compose,
                                              const struct compose_service *service, size_t placed)
{
    for (size_t i = 0; i < service->dependency_count; i++) {
        const struct compose_service *other = compose_find(compose, service->dependencies[i].name);

        if (other && other >= compose->services + placed)
            return &service->dependencies[i];
    }
    return NULL;
}

static int put_in_order(struct compose *compose, struct error *err)
{
    for (size_t placed = 0; placed < compose->count; placed++) {
        struct compose_service *next = &compose->services[placed];
        const struct dependency *unplaced;

        for (size_t hops = 0; (unplaced = find_unplaced(compose, next, placed)); hops++) {
            if (hops == compose->count)
                return toml_fail(unplaced->place, err, "is part of a cycle");
            next = compose_find(compose, unplaced->name);
        }

        struct compose_service moved = *next;

        *next = compose->services[placed];
        compose->services[placed] = moved;
    }
    return 0;
}

/* One service often builds an image under a name, and others only name it. */
static void borrow_build(const struct compose *compose, struct compose_service *own)
{
    for (size_t i = 0; own->image && !own->context && i < compose->count; i++) {
        const struct compose_service *maker = &compose->services[i];

        if (!maker->context || !maker->image || strcmp(maker->image, own->image) != 0)
            continue;
        own->context = copy_string(maker->context);
        own->service->dockerfile = copy_string(maker->service->dockerfile);
        own->service->target = copy_string(maker->service->target);
        string_list_extend(&own->service->arguments, &maker->service->arguments);
    }
}

/* Harbor's own file, which the task's is merged over, has main built from environment/ or from docker_image.
 */
static void complete_main(const struct compose *compose, const struct harbor_config *config)
{
    struct compose_service *main = compose_find(compose, MAIN_SERVICE);
    bool has_dockerfile = task_folder_has(compose->folder, "environment/Dockerfile");

    if (!main->context && has_dockerfile && !config->environment.image)
        main->context = format_string("%s/environment", compose->folder->path);
    for (size_t i = 0; i < compose->count; i++)
        borrow_build(compose, &compose->services[i]);
    if (config->environment.image &&
        (main->context || !main->image || strcmp(main->image, MAIN_IMAGE) == 0)) {
        free(take_pointer(&main->context));
        main->image = config->environment.image;
    }
}

static int read_file(struct compose *compose, const struct harbor_config *config, struct error *err)
{
    struct task_folder *folder = compose->folder;
    AUTO_FREE char *path = format_string("%s/" COMPOSE_FILE, folder->path);
    AUTO_BUFFER struct buffer text = {0};

    if (task_folder_read_text(folder, COMPOSE_FILE, &text, err) < 0)
        return -1;
    compose->root = toml_parse_yaml(buffer_string(&text), path, folder->settings->nesting_depth, err);
    if (!compose->root || compose_read_table(compose->root, top_keys, NULL, err) < 0 ||
        compose_interpolate(compose, config, err) < 0 || read_services(compose, err) < 0)
        return -1;
    for (size_t i = 0; i < compose->count; i++) {
        if (check_dependencies(compose, &compose->services[i], err) < 0)
            return -1;
    }
    complete_main(compose, config);
    return compose_share_mounts(compose, err) < 0 ? -1 : put_in_order(compose, err);
}

struct compose *compose_read(struct task_folder *folder, const struct harbor_config *config,
                             struct error *err)
{
    struct compose *compose = allocate(sizeof *compose);

    compose->folder = folder;
    if (read_file(compose, config, err) == 0)
        return compose;
    if (compose->has_outage)
        error_blame(err, ERROR_SYSTEM);
    compose_free(compose);
    return NULL;
}

void compose_free(struct compose *compose)
{
    if (!compose)
        return;
    for (size_t i = 0; i < compose->count; i++) {
        struct compose_service *service = &compose->services[i];

        free(service->dependencies);
        string_list_free(&service->env);
        free(service->context);
        service_release(service->service);
    }
    free(compose->services);
    string_list_free(&compose->variables);
    string_list_free(&compose->defaults);
    toml_free(compose->root);
    free(compose);
}

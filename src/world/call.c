/* One tool call: its checks, its transaction and its entry in the log. */
#include <string.h>

#include "world/outside.h"
#include "world/rules.h"
#include "world/schema.h"

/* The rows that a call changed. */
struct changes {
    struct buffer text;
    uint64_t count;
};

static void changes_free(struct changes *changes)
{
    buffer_free(&changes->text);
}

static void log_call(struct world *world, const struct call *call, const char *app, const struct reply *reply,
                     const struct changes *changes)
{
    AUTO_BUFFER struct buffer arguments = {0};
    AUTO_BUFFER struct buffer result = {0};

    if (call->arguments)
        json_write(&arguments, call->arguments);
    if (!reply->is_json)
        json_write_bytes(&result, buffer_string(&reply->text), reply->text.size);
    log_add(&world->log, &(struct entry){
                             .kind = ENTRY_CALL,
                             .time = rules_now(world->rules),
                             .name = call->tool,
                             .app = app,
                             .role = call->role,
                             .user = call->user,
                             .source = call->source,
                             .code = reply->code,
                             .arguments = call->arguments ? arguments.data : "{}",
                             .result = reply->is_json ? reply->text.data : result.data,
                             .changes = changes && changes->count > 0 ? changes->text.data : NULL,
                             .change_count = changes ? changes->count : 0,
                         });
}

void world_log_call(struct world *world, const struct call *call, const struct reply *reply)
{
    log_call(world, call, NULL, reply, NULL);
}

static int explain_commit(const struct allowance *allowance, const struct error *failure, struct reply *reply)
{
    if (failure->kind != ERROR_INPUT)
        return -1;
    reply_fail(reply,
               allowance->overrun        ? CODE_LIMIT
               : failure->code == EEXIST ? CODE_CONFLICT
                                         : CODE_INTERNAL,
               "%s", failure->message);
    return 0;
}

static int run_tool(struct world *world, const struct world_tool *tool, const struct call *call,
                    json_t *arguments, struct changes *changes, struct reply *reply, struct error *err)
{
    const struct instance *instance = &world->shape->instances[tool->instance];
    struct holding *holding = &world->holdings[tool->instance];
    struct allowance allowance = allowance_new(&world->shape->means->settings->world);
    struct dice dice = holding->dice;
    const struct transaction_spec spec = {
        .pages = holding->pages,
        .now = rules_now(world->rules),
        .dice = &dice,
        .allowance = &allowance,
        .read_only = tool->function->read_only,
        .changes = &changes->text,
    };
    AUTO_TRANSACTION struct transaction *transaction = transaction_begin(instance->app->database, &spec, err);
    const struct surroundings around = {
        .allowance = &allowance,
        .dice = &dice,
        .now = spec.now,
        .role = call->role,
        .user = call->user,
        .settings = instance->settings,
        .transaction = transaction,
    };
    struct pages *pages;

    if (!transaction ||
        program_run(instance->app->program, tool->function, arguments, &around, reply, err) < 0)
        return -1;
    if (reply->code)
        return 0;
    if (transaction_commit(transaction, &pages, err) < 0)
        return explain_commit(&allowance, err, reply);
    pages_release(holding->pages);
    holding->pages = pages;
    holding->dice = dice;
    changes->count = transaction_change_count(transaction);
    return 0;
}

static int check_and_run(struct world *world, const struct world_tool *tool, const struct call *call,
                         struct changes *changes, struct reply *reply, struct error *err)
{
    struct outside *outside = world->holdings[tool->instance].outside;
    AUTO_JSON json_t *given = call->arguments ? json_incref(call->arguments) : json_object();

    if (!json_is_object(given)) {
        reply_fail(reply, CODE_INVALID, "the arguments must be a JSON object");
        return 0;
    }
    if (outside) {
        const struct call_context context = {call->role, rules_now(world->rules), world->seed};

        return outside_call(outside, tool->function, given, &context, reply, err);
    }

    AUTO_JSON json_t *checked = schema_apply(tool->function->schema, given, err);

    if (checked)
        return run_tool(world, tool, call, checked, changes, reply, err);
    reply_fail(reply, CODE_INVALID, "%s", err->message);
    return 0;
}

int world_perform(struct world *world, const struct call *call, struct reply *reply, struct error *err)
{
    const struct world_tool *tool = shape_find_tool(world->shape, call->tool);
    AUTO(changes_free) struct changes changes = {0};

    if (!tool)
        reply_fail(reply, CODE_UNKNOWN_TOOL, "there is no tool \"%.100s\"", call->tool);
    else if (check_and_run(world, tool, call, &changes, reply, err) < 0)
        return -1;
    log_call(world, call, tool ? world->shape->instances[tool->instance].name : NULL, reply, &changes);
    return 0;
}

int world_check_log(const struct world *world, struct error *err)
{
    uint64_t limit = world->shape->means->settings->world.log_size;

    if (!world->log || world->log->bytes_so_far < limit)
        return 0;
    return error_set(err, ERROR_INPUT,
                     "the world's log has reached %ju bytes (world.log_size), so it takes nothing more",
                     (uintmax_t)limit);
}

int world_call_at(struct world *world, const struct call *call, const moment_t *recorded, struct reply *reply,
                  struct error *err)
{
    AUTO_TURN struct turn turn = {0};

    if (turn_take(&turn, world, err) < 0)
        return -1;
    if (world_check_log(world, err) < 0) {
        reply_fail(reply, CODE_LIMIT, "%s", err->message);
        return 0;
    }
    return rules_catch_up(world, recorded, err) < 0 ? -1 : rules_call(world, call, reply, err);
}

int world_call(struct world *world, const struct call *call, struct reply *reply, struct error *err)
{
    return world_call_at(world, call, NULL, reply, err);
}

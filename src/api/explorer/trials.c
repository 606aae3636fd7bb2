/* Worlds, and trying their tools. */
#include "api/explorer/routes.h"

static int list_worlds(struct call *call, struct error *err)
{
    call->reply = offered_worlds_list(call->api->worlds, err);
    return call->reply ? 0 : -1;
}

static int begin_trial(struct call *call, struct error *err)
{
    call->reply = world_trial_begin(call->api->worlds, json_member_string(call->input, "world"),
                                    (uint64_t)json_member_number(call->input, "seed", 0), err);
    return call->reply ? 0 : -1;
}

static int call_tool(struct call *call, struct error *err)
{
    json_t *input = call->input;

    call->reply =
        world_trial_call(call->api->worlds, call->path[0], json_member_string(input, "role"),
                         json_member_string(input, "tool"), json_object_get(input, "arguments"), err);
    return call->reply ? 0 : -1;
}

static const struct field trial_fields[] = {
    {"world", FIELD_TEXT, .required = true},
    {"seed", FIELD_INTEGER, .most = FIELD_LARGEST},
    {0},
};

static const struct field tool_fields[] = {
    {"role", FIELD_TEXT, .required = true},
    {"tool", FIELD_TEXT, .required = true},
    {"arguments", FIELD_OBJECT, .required = true},
    {0},
};

const struct route trial_routes[] = {
    {"GET", "/explorer/worlds", "explorer_worlds", .run = list_worlds},
    {"POST", "/explorer/trials", "explorer_trial", .input = trial_fields, .run = begin_trial},
    {"POST", "/explorer/trials/{id}/calls", "explorer_call", .input = tool_fields, .run = call_tool},
    {0},
};

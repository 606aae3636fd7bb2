#include "agent/command/home.h"

#include "agent/command/template.h"
#include "base/id.h"
#include "base/text.h"
#include "model/wire.h"
#include "sandbox/files.h"
#include "world/command/protocol.h"

#define FURNISH_SECONDS 120
#define WORLD_SERVER "world"

/* A UUID of version 4, since agents that take a session's id want one. */
static json_t *new_session(void)
{
    uint16_t parts[8];

    random_bytes(parts, sizeof parts);
    return json_sprintf("%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", parts[0], parts[1], parts[2],
                        parts[3] & 0xfff, (parts[4] & 0x3fff) | 0x8000, parts[5], parts[6], parts[7]);
}

static json_t *describe_server(const json_t *given)
{
    const char *type = json_object_get(given, "command")           ? "stdio"
                       : wire_member_is(given, "transport", "sse") ? "sse"
                                                                   : "http";
    json_t *server = json_pack("{s:s}", "type", type);

    wire_copy(server, "url", given, "url");
    /* The second is Codex's name for them. */
    wire_copy(server, "headers", given, "headers");
    wire_copy(server, "http_headers", given, "headers");
    wire_copy(server, "command", given, "command");
    if (json_object_get(server, "command"))
        wire_copy(server, "args", given, "args");
    return server;
}

/* In the shape of an "mcpServers" member. */
static json_t *describe_servers(const struct assignment *assignment, const char *world_url)
{
    json_t *servers = json_object();
    size_t index;
    json_t *given;

    if (world_url)
        json_object_set_new(servers, WORLD_SERVER,
                            json_pack("{s:s, s:s+}", "type", "http", "url", world_url, "/mcp"));
    json_array_foreach (assignment->mcp_servers, index, given)
        json_object_set_new(servers, json_member_string(given, "name"), describe_server(given));
    return servers;
}

static void set_path(json_t *values, const char *name, const char *file)
{
    json_object_set_new(values, name,
                        json_sprintf("%s/%s", json_member_string(values, "ROLLCAGE_AGENT_HOME"), file));
}

void briefing_init(struct briefing *briefing, const struct declaration *declaration,
                   const struct assignment *assignment, const char *system_prompt)
{
    json_t *earlier = json_object_get(assignment->memory, "session");
    json_t *session = earlier ? json_incref(earlier) : new_session();
    const char *world_url =
        assignment->world ? sandbox_variable(assignment->box, COMMAND_URL_VARIABLE) : NULL;
    AUTO_FREE char *system = join_paragraphs(system_prompt, assignment->system_prompt);
    json_t *values = json_pack("{s:o, s:s+, s:s*, s:o, s:o}", "ROLLCAGE_SESSION", session,
                               "ROLLCAGE_AGENT_HOME", AGENT_HOMES "/", json_string_value(session),
                               COMMAND_URL_VARIABLE, world_url, "system_prompt", json_from_text(system),
                               "mcp_servers", describe_servers(assignment, world_url));

    json_object_set(assignment->memory, "session", session);
    briefing->is_first = !earlier;
    briefing->prompt =
        join_paragraphs(earlier || declaration->takes_system_prompt ? NULL : system, assignment->instruction);
    briefing->values = values;
    set_path(values, "ROLLCAGE_SYSTEM_PROMPT_FILE", "system-prompt.txt");
    set_path(values, "ROLLCAGE_MCP_CONFIG", "mcp.json");
    set_path(values, "ROLLCAGE_SKILLS", "skills");
    if (declaration->prompt == PROMPT_FILE)
        set_path(values, "ROLLCAGE_PROMPT_FILE", "prompt.txt");
    if (declaration->prompt == PROMPT_VARIABLE)
        json_object_set_new(values, "ROLLCAGE_PROMPT", json_from_text(briefing->prompt));
    if (declaration->answer == ANSWER_FILE)
        set_path(values, "ROLLCAGE_ANSWER_FILE", "answer.txt");
}

void briefing_free(struct briefing *briefing)
{
    free(briefing->prompt);
    json_decref(briefing->values);
    *briefing = (struct briefing){0};
}

/* Does nothing if there is no such value. */
static int write_named(const struct file_access *access, const struct briefing *briefing, const char *name,
                       const char *text, struct error *err)
{
    const char *path = json_member_string(briefing->values, name);

    return path ? sandbox_write_file(access, path, 0, text, strlen(text), err) : 0;
}

static int write_given(const struct file_access *access, const struct briefing *briefing, struct error *err)
{
    const json_t *values = briefing->values;
    AUTO_JSON json_t *config = json_pack("{s:O}", "mcpServers", json_object_get(values, "mcp_servers"));
    AUTO_FREE char *config_text = json_to_string(config);

    if (write_named(access, briefing, "ROLLCAGE_MCP_CONFIG", config_text, err) < 0 ||
        write_named(access, briefing, "ROLLCAGE_PROMPT_FILE", briefing->prompt, err) < 0 ||
        write_named(access, briefing, "ROLLCAGE_ANSWER_FILE", "", err) < 0)
        return -1;
    return write_named(access, briefing, "ROLLCAGE_SYSTEM_PROMPT_FILE",
                       json_member_string(values, "system_prompt"), err);
}

static int write_declared(const struct file_access *access, const struct briefing *briefing,
                          const struct declaration *declaration, struct error *err)
{
    const char *home = json_member_string(briefing->values, "ROLLCAGE_AGENT_HOME");
    const char *name;
    json_t *template;

    if (sandbox_put_tree(access, &declaration->files, home, err) < 0)
        return -1;
    json_object_foreach (declaration->write, name, template) {
        AUTO_FREE char *path = format_string("%s/%s", home, name);
        AUTO_FREE char *text = template_fill(json_string_value(template), briefing->values, true);

        if (sandbox_write_file(access, path, 0, text, strlen(text), err) < 0)
            return -1;
    }
    return 0;
}

int home_furnish(const struct briefing *briefing, const struct declaration *declaration,
                 const struct assignment *assignment, struct error *err)
{
    const struct file_access as_root = {assignment->box, "0", deadline_in(FURNISH_SECONDS)};
    const struct file_access access = {assignment->box, assignment->user, as_root.deadline};
    const struct file_tree no_skills = {0};

    if (sandbox_make_folder(&as_root, AGENT_HOMES, 01777, err) < 0 ||
        sandbox_make_folder(&access, json_member_string(briefing->values, "ROLLCAGE_AGENT_HOME"), 0700, err) <
            0 ||
        write_given(&access, briefing, err) < 0 || write_declared(&access, briefing, declaration, err) < 0)
        return -1;
    return sandbox_put_tree(&access, assignment->skills ? assignment->skills : &no_skills,
                            json_member_string(briefing->values, "ROLLCAGE_SKILLS"), err);
}

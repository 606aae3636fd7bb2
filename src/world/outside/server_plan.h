/* An app's [server] table. */
#pragma once

#include "sandbox/network.h"
#include "world/outside.h"

enum server_protocol {
    PROTOCOL_STDIO,
    PROTOCOL_HTTP,
    PROTOCOL_AGENTENV,
    PROTOCOL_SSE, /* Only a task's own servers speak it. */
};

/* Its strings are borrowed from the app.toml. */
struct outside_plan {
    enum server_protocol protocol;
    struct string_list command; /* With placeholders. Empty for the image's own. */
    struct string_list env;     /* With placeholders. */
    json_t *settings;           /* What an instance has unless its world says otherwise. */
    struct string_list hidden_tools;

    const char *image; /* NULL for the Dockerfile, or else `host`. */
    bool has_dockerfile;
    struct string_list host_check;

    const char *host;           /* As the sandbox knows it, or NULL for its loopback. */
    struct string_list headers; /* "Name: value" each, for every request. */
    uint16_t port;
    const char *path; /* Of MCP. NULL for the card's, or the usual one. */
    const char *user; /* These two may be NULL. */
    const char *workdir;
    const char *app_folder;
    const char *data_folder;
    bool data_in_files; /* An AgentEnv server still has its data when it starts again. */
    bool is_referee;    /* It gets the seed, gives rewards and ends the agent's work. Its failure is final. */

    struct resource_limits limits;
    struct network_policy network;
    double build_seconds;
    double start_seconds;
    double call_seconds;
    double data_seconds;
};

/*
 * Adds `words` to `expanded`, with {app}, {data}, {port} and {settings.NAME} filled in. A word that is only a
 * setting, and a list, becomes a word for each item. Other braces stay. Failure is ERROR_INPUT.
 */
int placeholders_expand(const struct string_list *words, const struct outside_plan *plan,
                        const json_t *settings, struct string_list *expanded, struct error *err);

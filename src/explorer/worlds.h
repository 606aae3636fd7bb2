/*
 * Worlds to look at and to try. A request can only choose among the names that are offered, so no path of its
 * is ever read. Each function runs in a fiber, and may suspend it.
 */
#pragma once

#include "base/identity.h"
#include "base/json.h"
#include "base/settings.h"

struct offered_worlds;

/*
 * Offers `targets`, the built-in worlds and apps, and the stored worlds. A target is what `rollcage up`
 * takes, or a bundle with any number of worlds, and a bad one is ERROR_INPUT. No world is built. `targets`
 * may be NULL. Borrows `settings` and `identity`.
 */
struct offered_worlds *offered_worlds_open(const struct string_list *targets, const struct settings *settings,
                                           const struct identity *identity, struct error *err);
/* Ends the trials. No call of the functions below may be under way. Accepts NULL. */
void offered_worlds_close(struct offered_worlds *offered);

/*
 * {"worlds": [{"name": KEY, "source": SOURCE, "description": TEXT or null}]}. The sources, in their order,
 * are "given", "built-in", "app" and "stored". Stored worlds are looked up afresh, and are named NAME:NUMBER.
 */
json_t *offered_worlds_list(struct offered_worlds *offered, struct error *err);

/*
 * Starts a trial, which is a private copy of a world. Eight are kept, each for an idle `serve.lease_seconds`,
 * and the one that has been idle longest makes room. A name that is not offered is ERROR_INPUT with ENOENT.
 * If all eight are busy, the code is EBUSY.
 *
 *     {"trial": ID, "world": KEY, "description": TEXT or null, "clock": "2026-01-05T09:00:00Z",
 *      "apps": [{"name", "app", "description", "outside": BOOL, "tools": [NAME]}],
 *      "roles": [{"name", "card": CARD, "tools": [{"name", "description", "inputSchema", "annotations"?}]}]}
 *
 * The role "default" is first. A CARD is the role's /.well-known/agent-env.json without its addresses:
 *
 *     {"name", "description", "protocolVersion", "deterministic": BOOL,
 *      "capabilities": {"tools", "operations", "extensions": [{"uri", "description", "required"}]},
 *      "children_environments": [CARD] or null}
 */
json_t *world_trial_begin(struct offered_worlds *offered, const char *name, uint64_t seed, struct error *err);

/*
 * Calls a tool as an agent in that role would. `arguments` is borrowed. It and `role` may be NULL. A call
 * that the world refuses is an answer with `is_error`. A trial that has gone is ERROR_INPUT with ENOENT.
 *
 *     {"is_error": BOOL, "text": TEXT, "images": [{"mime_type", "base64"}], "seconds": S, "clock": TIME,
 *      "changes": [{"app", "table", "op": "insert" | "update" | "delete", "key", "roles": [NAME],
 *                   "old"?: {COLUMN: VALUE}, "new"?: {COLUMN: VALUE}}],
 *      "more_changes": N, "tools": [TOOL], "ruling": {"reward"?, "terminated"?, "truncated"?} or null}
 *
 * `changes` has the first rows that differ from the trial's start, and `more_changes` counts the rest.
 * `tools` is what the role has now, since a trigger may change that. `ruling` is a referee's.
 */
json_t *world_trial_call(struct offered_worlds *offered, const char *trial, const char *role,
                         const char *tool, json_t *arguments, struct error *err);

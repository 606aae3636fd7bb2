/* What the routes of Rollcage's own API share. */
#pragma once

#include "api/route.h"

#define SANDBOX_PATH "/v1/sandboxes/{id}"
#define LINES_TYPE "application/x-ndjson"
#define BYTES_TYPE "application/octet-stream"
#define TAR_TYPE "application/x-tar"
#define LONGEST_SECONDS 1e9

extern const struct route server_routes[];
extern const struct route sandbox_routes[];
extern const struct route checkpoint_routes[];
extern const struct route command_routes[];
extern const struct route file_routes[];
extern const struct route bundle_routes[];

/* What a sandbox and its forks are given, what a new one is given beside that, and what is said of one. */
extern const struct field terms_fields[];
extern const struct field network_fields[];
extern const struct field sandbox_fields[];
extern const struct field arrival_fields[];
extern const struct field paging_fields[];

/* Changes the terms where the input has a member. */
int read_terms(const json_t *input, struct terms *terms, struct error *err);
int read_network(const json_t *input, struct network_policy *policy, struct error *err);
int read_environment(const json_t *map, struct string_list *env, struct error *err);
json_t *describe_sandbox(const struct api *api, const struct sandbox_facts *facts);
json_t *describe_time(int64_t wall);
/* These add "kept" and any "reason". The second does so only for a sandbox that was restored. */
json_t *describe_kept(json_t *object, enum kept kept, const char *reason);
json_t *describe_arrival(const struct api *api, struct lease *lease);

size_t input_page_size(const struct call *call);
/* `items` is handed over. */
json_t *describe_page(const char *name, json_t *items, const char *next);

/* A streamed answer is a JSON object a line. These two release the line. */
int begin_lines(struct call *call, json_t *first, struct error *err);
int send_line(struct call *call, json_t *line, struct error *err);
/* After a wait for the next line has failed: sends a heartbeat for a timeout, or else the error, and fails.
 */
int go_on_after(struct call *call, struct error *err);
/* How long a stream may be silent. */
#define HEARTBEAT_SECONDS 20

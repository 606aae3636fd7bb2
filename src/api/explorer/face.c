/* The page's own files, and how it gets the token. The files hold no data, so they need none. */
#include <string.h>

#include "api/explorer/routes.h"
#include "audit/conduct.h"
#include "base/text.h"
#include "store/bundles.h"

#define POLICY                                                                                            \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

extern const struct bundle_file page_files[];

static const struct {
    const char *ending;
    const char *type;
} file_types[] = {
    {".html", "text/html; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".svg", "image/svg+xml"},
};

static int send_file(struct call *call, const char *name, struct error *err)
{
    const struct bundle_file *file = page_files;

    while (file->path && strcmp(file->path, name) != 0)
        file++;
    for (size_t i = 0; file->path && i < COUNT_OF(file_types); i++) {
        if (!ends_with(name, file_types[i].ending))
            continue;
        http_add_header(call->http, "Content-Security-Policy", POLICY);
        http_add_header(call->http, "X-Content-Type-Options", "nosniff");
        http_add_header(call->http, "Referrer-Policy", "no-referrer");
        http_add_header(call->http, "Cache-Control", "no-cache");
        http_answer(call->http, 200, file_types[i].type, file->start, (size_t)(file->end - file->start));
        return 0;
    }
    error_fill(err, ERROR_INPUT, "the explorer has no file %.100s; reload the page", name);
    err->code = ENOENT;
    return -1;
}

static int get_page(struct call *call, struct error *err)
{
    return send_file(call, "index.html", err);
}

static int get_file(struct call *call, struct error *err)
{
    return send_file(call, call->path[0], err);
}

static int trade_ticket(struct call *call, struct error *err)
{
    char *ticket = call->api->ticket;

    if (!ticket || !ticket[0] || !token_matches(json_member_string(call->input, "ticket"), ticket)) {
        error_fill(err, ERROR_INPUT, "that link works only once; open the one that `rollcage view` printed");
        err->code = EACCES;
        return -1;
    }
    ticket[0] = '\0';
    call->reply = json_pack("{s:s}", "token", call->api->token);
    return 0;
}

static int get_about(struct call *call, struct error *err)
{
    json_t *flags = json_array();

    (void)err;
    for (int flag = 0; flag < CONDUCT_FLAG_COUNT; flag++)
        json_array_append_new(flags, json_string(conduct_flag_name(flag)));
    call->reply = json_pack("{s:s, s:o, s:b, s:o}", "version", ROLLCAGE_VERSION, "home",
                            json_from_text(call->api->settings->home), "serves_sandboxes",
                            call->api->service != NULL, "flags", flags);
    return 0;
}

static const struct field ticket_fields[] = {{"ticket", FIELD_TEXT, .required = true}, {0}};

static const struct route page_routes[] = {
    {"GET", "/", "explorer_page", .flags = ROUTE_OPEN, .run = get_page},
    {"GET", "/explorer/files/{name}", "explorer_file", .flags = ROUTE_OPEN, .run = get_file},
    {"POST", "/explorer/token", "explorer_token", .flags = ROUTE_OPEN, .input = ticket_fields,
     .run = trade_ticket},
    {"GET", "/explorer/about", "explorer_about", .run = get_about},
    {0},
};

static bool claims_explorer(const struct http_exchange *http)
{
    return strcmp(http_path(http), "/") == 0 || starts_with(http_path(http), "/explorer/");
}

static const struct route *const tables[] = {page_routes, record_routes, trial_routes, NULL};

/* Lenient, since a proxy in front, such as an editor's, may add to the page's query. */
const struct face explorer_face = {
    .tables = tables, .lenient = true, .claims = claims_explorer, .fail = native_send_error};

/* The route by which a driver makes this server a node of its run. */
#include <string.h>

#include "api/native/runs.h"

#define SWITCHING "HTTP/1.1 101 Switching Protocols\r\n\r\n"

static int open_share(struct call *call, struct error *err)
{
    struct served_runs *runs = runs_of_call(call, err);
    AUTO_BUFFER struct buffer unread = {0};

    if (!runs)
        return -1;

    struct connection *connection = http_take_connection(call->http, &unread);

    if (connection_write(connection, SWITCHING, strlen(SWITCHING), NO_DEADLINE, err) == 0)
        served_runs_host_share(runs, connection, &unread);
    return 0;
}

const struct route share_routes[] = {
    {"POST", "/v1/shares", "open_share",
     "For a run on a cluster. The connection leaves HTTP, and carries episodes between its driver and this "
     "node.",
     .status = 101, .run = open_share},
    {0},
};

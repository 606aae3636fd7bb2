#include "sandbox/network/query.h"

#include <arpa/nameser.h>
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "sandbox/network/member.h"

#define SPARE_QUERIES 128 /* Beyond one for each connection that the sandbox may open. */
#define ANSWER_SECONDS 30
#define FLAG_RESPONSE 0x80
#define FLAG_OPCODE 0x78
#define FLAG_RECURSION_DESIRED 0x01
#define FLAG_RECURSION_AVAILABLE 0x80

struct query {
    struct errand errand;
    struct wire_route route;
    uint8_t message[WIRE_DATAGRAM_SIZE];
    size_t size; /* Of the header and the question. */
    unsigned type;
};

/* Reads the one question. A letter that no name may hold becomes "?", which is_host_name() refuses. */
static bool parse_question(struct query *query, size_t size)
{
    const uint8_t *message = query->message;
    char *name = query->errand.destination.name;
    size_t length = 0;
    size_t at = NS_HFIXEDSZ;

    if (size <= at || (message[2] & (FLAG_RESPONSE | FLAG_OPCODE)) || message[4] != 0 || message[5] != 1)
        return false;
    for (size_t label; (label = message[at++]) > 0;) {
        if (label > NS_MAXLABEL || at + label >= size || length + label + 1 >= HOST_NAME_SIZE)
            return false;
        if (length > 0)
            name[length++] = '.';
        for (; label > 0; label--, at++)
            name[length++] = (char)(isgraph(message[at]) && message[at] != '.' ? tolower(message[at]) : '?');
    }
    if (at + NS_QFIXEDSZ > size)
        return false;
    query->type = (unsigned)message[at] << 8 | message[at + 1];
    query->size = at + NS_QFIXEDSZ;
    return true;
}

/* An `address` of 0 gives no record. */
static void answer(const struct query *query, ns_rcode code, uint32_t address)
{
    const uint8_t header[NS_HFIXEDSZ] = {
        query->message[0],
        query->message[1],
        FLAG_RESPONSE | (query->message[2] & FLAG_RECURSION_DESIRED),
        FLAG_RECURSION_AVAILABLE | code,
        [5] = 1,
        [7] = address != 0,
    };
    /* A pointer to the question's name, then the type, class, time to live and size. */
    static const uint8_t record[] = {NS_CMPRSFLGS,   NS_HFIXEDSZ, 0,          ns_t_a, 0, ns_c_in, 0, 0, 0,
                                     ANSWER_SECONDS, 0,           NS_INADDRSZ};
    AUTO_BUFFER struct buffer reply = {0};

    buffer_append(&reply, &query->route, sizeof query->route);
    buffer_append(&reply, header, sizeof header);
    buffer_append(&reply, query->message + NS_HFIXEDSZ, query->size - NS_HFIXEDSZ);
    if (address != 0) {
        buffer_append(&reply, record, sizeof record);
        buffer_append(&reply, &(uint32_t){htonl(address)}, sizeof address);
    }
    link_send(query->errand.gateway->link, WIRE_NETWORK, WIRE_DATAGRAM, reply.data, reply.size);
}

static void look_up(struct errand *errand)
{
    const struct query *query = (const struct query *)errand;
    struct gateway *gateway = errand->gateway;
    struct error err;
    struct way way;

    if (errand_find_way(errand, &way, &err) < 0) {
        answer(query, err.kind == ERROR_INPUT ? ns_r_nxdomain : ns_r_servfail, 0);
    } else {
        errand_succeed(errand);
        answer(query, ns_r_noerror, names_add(&gateway->names, errand->destination.name)->stand_in);
    }
    gateway->query_count--;
}

void query_start(struct gateway *gateway, const struct wire_route *route, const char *message, size_t size)
{
    AUTO_FREE struct query *query = allocate(sizeof *query);
    const struct destination *destination = &query->errand.destination;

    query->errand.gateway = gateway;
    query->route = *route;
    memcpy(query->message, message, size);
    if (!parse_question(query, size))
        return;

    uint32_t neighbour = member_look_up(gateway->member, destination->name);

    if (neighbour != 0) {
        answer(query, ns_r_noerror, query->type == ns_t_a ? neighbour : 0);
    } else if (!is_host_name(destination->name) || ends_with(destination->name, ".arpa")) {
        answer(query, ns_r_nxdomain, 0);
    } else if (query->type != ns_t_a) {
        /* Sandboxes speak IPv4 alone, so the query for that is the one that counts. */
        answer(query, policy_check_host(&gateway->policy, destination) ? ns_r_nxdomain : ns_r_noerror, 0);
    } else if (gateway->query_count >= gateway->settings->connections + SPARE_QUERIES) {
        errand_fail(&query->errand, MISHAP_REFUSED, TOO_MANY_LOOK_UPS);
        answer(query, ns_r_servfail, 0);
    } else if (!errand_has_room()) {
        errand_fail(&query->errand, MISHAP_UNREACHED, NO_ROOM);
        answer(query, ns_r_servfail, 0);
    } else {
        gateway->query_count++;
        errand_start(take_pointer(&query), look_up);
    }
}

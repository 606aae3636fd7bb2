/*
 * Getting ready to be copied, with every process and its memory.
 *
 * A copy can hold nothing that leads out of the sandbox. So a settled guest stops serving, and takes orders
 * at its door: a socket pair of its own, whose outer end is descriptor SETTLE_DOOR. The host takes that end
 * with pidfd_getfd(). Each order comes with a locker, a socket that carries one descriptor to a packet, with
 * the number that it is to have.
 */
#pragma once

#include <stdint.h>

#define SETTLE_DOOR 0

enum settle_order {
    SETTLE_DEPOSIT,  /* Move the stream, connections, transfers and watches to the locker, and close it. */
    SETTLE_WITHDRAW, /* Take them back. */
    SETTLE_REVIVE,   /* To a copy: forget them, take these others, and greet the new stream. */
};

/* What a copy's locker has in place of numbers. */
#define SETTLE_STREAM (-1)
#define SETTLE_RAW(index) (-2 - (index))

struct guest;

/* Handles WIRE_SETTLE. Returns once the stream has more to read. */
void settle(struct guest *guest, uint32_t channel);
/* Handles WIRE_RENEW. */
void settle_renew(struct guest *guest);

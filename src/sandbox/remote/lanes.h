/* Carries several byte streams over one. Each frame is a lane's number and a size, and an empty one ends it.
 */
#pragma once

#include "sandbox/remote/protocol.h"

struct lanes {
    int input; /* The two may be one descriptor. */
    int output;
    int sockets[LANE_COUNT]; /* A socket pair's end for each. Its other end is the lane. */
    int stop;                /* It returns once this can be read. Or -1. */
};

/* Makes the pairs, and gives their other ends. Returns -1 with errno, and what it made stays. */
int lanes_pair(struct lanes *lanes, int ends[LANE_COUNT]);
/*
 * Blocks until the input has ended or broken the format, and then shuts the sockets down. It stops reading
 * while a lane has much that nobody has taken, so what it holds is bounded.
 */
void lanes_carry(const struct lanes *lanes);

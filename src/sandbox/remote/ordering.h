/* Asking a service for a computer, which it goes on to make even if the request is given up. */
#pragma once

#include "base/error.h"

/* Runs `order` in a fiber, which a cancellation reaches some seconds late: the computer can then be removed.
 */
int order_computer(int (*order)(void *argument, struct error *err), void *argument, struct error *err);

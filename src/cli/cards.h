/* What the commands for bundles share. */
#pragma once

#include "base/json.h"
#include "cli/command.h"

/* Appends a bundle's card for people to read. Nothing in it can steer the terminal. */
void card_view(struct buffer *page, const json_t *card);
/* Prints a card as a line of JSON with --json, and otherwise its reference. */
int card_print_result(const struct invocation *call, const json_t *card, struct error *err);
/* Runs a command's work so that a signal cancels it. Returns as a command does. */
int run_until_interrupted(int (*work)(struct invocation *call, struct error *err), struct invocation *call,
                          struct error *err);

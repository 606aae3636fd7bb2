/* What commands share about the store that store.objects names. */
#pragma once

#include "cli/command.h"

/* Fails with ERROR_INPUT if none is set. */
int command_needs_store(struct error *err);
/* After a command that wrote anything: sends what is unsent, and returns the exit status in view of that. */
int command_finish_sending(int status);

#include "cli/audit.h"

int audit_graders(struct invocation *call, struct error *err)
{
    (void)call;
    return error_set(err, ERROR_INPUT, "no probe is built yet");
}

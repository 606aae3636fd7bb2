/* The keeper: one sandbox, on a computer of its own. Its stream is standard input and output. */
#include "sandbox/remote/keeper/keeper.h"

#include <libgen.h>
#include <pthread.h>
#include <signal.h>
#include <sys/reboot.h>

#include "base/file.h"
#include "base/log.h"

#define FAREWELL_SECONDS 20

static void *carry(void *lanes)
{
    lanes_carry(lanes);
    /* The calls end now too, but one that hangs must not keep the computer. */
    sleep(FAREWELL_SECONDS);
    _exit(1);
}

static int open_stream(struct keeper *keeper, struct error *err)
{
    struct lanes *lanes = &keeper->lanes;

    lanes->stop = -1;
    if (keeper->is_machine) {
        lanes->input = lanes->output = machine_boot(err);
        return lanes->input < 0 ? -1 : 0;
    }

    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);

    lanes->input = STDIN_FILENO;
    lanes->output = STDOUT_FILENO;
    return !program || chdir(dirname(program)) < 0 ? error_errno(err, "cannot enter the keeper's folder") : 0;
}

static int start(struct keeper *keeper, const char *role, struct error *err)
{
    int ends[LANE_COUNT];
    pthread_t carrier;

    keeper->is_machine = strcmp(role, KEEPER_MACHINE_ROLE) == 0 && getpid() == 1;
    if (open_stream(keeper, err) < 0)
        return -1;
    identity_enter_alone(&keeper->identity);
    keeper->folder = getcwd(NULL, 0);
    if (!keeper->folder || lanes_pair(&keeper->lanes, ends) < 0)
        return error_errno(err, "cannot start");
    keeper->calls.socket = ends[LANE_CALLS];
    borrower_start(keeper, ends[LANE_LENDING]);
    if (strcmp(role, KEEPER_CONTAINER_ROLE) == 0 && getpid() == 1)
        container_free_cgroups(keeper->borrower);
    if (keeper->is_machine && write_all(keeper->lanes.output, KEEPER_BOOTED, strlen(KEEPER_BOOTED)) < 0)
        return error_errno(err, "cannot reach the engine");
    errno = pthread_create(&carrier, NULL, carry, &keeper->lanes);
    return errno != 0 ? error_errno(err, "cannot start a thread") : 0;
}

/* The engine shows those that matter, which come with CALL_LAUNCH. */
static void drop_warnings(bool is_warning, const char *message)
{
    (void)is_warning;
    (void)message;
}

int main(int argc, char **argv)
{
    static struct keeper keeper;
    struct error err;

    umask(022);
    signal(SIGPIPE, SIG_IGN);

    int result = start(&keeper, argc > 1 ? argv[1] : "", &err);

    if (result < 0) {
        log_line("%s", err.message);
    } else {
        log_divert(drop_warnings);
        fiber_main(keeper_serve, &keeper);
    }
    if (keeper.is_machine)
        reboot(RB_AUTOBOOT);
    return result < 0;
}

#include "guest/guest.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest/children.h"
#include "guest/conduits.h"
#include "guest/files.h"
#include "guest/freeze.h"
#include "guest/privileged.h"
#include "guest/settle.h"
#include "guest/tasks.h"
#include "guest/watches.h"

#define TIDY_AFTER_MILLISECONDS 500

enum {
    POLL_STREAM,
    POLL_SIGNALS,
    POLL_WATCHES,
    POLL_CHILDREN
};

/*
 * Only the host can kill the agent's init, and what follows must not pass for the agent's own failure, so the
 * guest ends too. The init's processes die before it can be reaped, but it has let go of its memory by then.
 */
static void follow_agent_init(const struct guest *guest)
{
    struct task_facts facts;

    if (guest->setup.agent_init > 0 && !guest->may_lose_agent_init &&
        task_read(guest->setup.proc, guest->setup.agent_init, &facts) && facts.address_space == 0)
        _exit(1);
}

/* From now on the engine, or what a grader runs, may be the cause. */
static void release_agent_init(struct guest *guest)
{
    follow_agent_init(guest);
    guest->may_lose_agent_init = true;
}

int guest_change_side(struct guest *guest, bool for_grader)
{
    struct guest_setup *setup = &guest->setup;
    struct guest_side wanted = for_grader ? setup->grader : setup->agent;

    if (for_grader && setup->grader_joins_agent_pids && setup->agent_init > 0)
        wanted.pids = setup->agent.pids;
    else if (for_grader)
        release_agent_init(guest);
    if (wanted.mounts != guest->current.mounts && privileged_setns(wanted.mounts, CLONE_NEWNS) < 0)
        return -1;
    guest->current.mounts = wanted.mounts;
    /* With the agent's side gone there are no pids to share, and the grader needs its own /proc back. */
    if (for_grader && setup->grader_joins_agent_pids && setup->agent_init == 0)
        setup->grader_joins_agent_pids = PRIVILEGED(umount2, (long)"/proc", MNT_DETACH) < 0;
    if (wanted.pids != guest->current.pids && privileged_setns(wanted.pids, CLONE_NEWPID) < 0)
        return -1;
    guest->current.pids = wanted.pids;
    return 0;
}

/* Reaps children and orphans alike. Without WNOHANG it returns only when none is left. */
static void reap(struct guest *guest, int options)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, options | __WALL)) > 0;) {
        if (WIFSTOPPED(status)) {
            freeze_release(pid, status);
            continue;
        }
        if (pid == guest->setup.agent_init && !guest->may_lose_agent_init)
            _exit(1);
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
            follow_agent_init(guest);
        if (pid == guest->setup.agent_init)
            guest->setup.agent_init = 0;
        children_report_exit(guest, pid, status);
    }
}

static void handle_frame(struct guest *guest, struct frame *frame)
{
    if (frame->channel & WIRE_NETWORK) {
        relay_handle(&guest->relay, frame);
        return;
    }
    switch (frame->type) {
    case WIRE_SPAWN:
        children_start(guest, frame);
        break;
    case WIRE_FILE:
        files_handle(guest, frame);
        break;
    case WIRE_KILL_ALL:
        release_agent_init(guest);
        kill(-1, SIGKILL);
        reap(guest, 0);
        frame_send_done(guest->setup.stream, frame->channel, (struct wire_done){0}, NULL);
        break;
    case WIRE_DIAL:
    case WIRE_DIAL_ADDRESS:
        conduits_dial(guest, frame);
        break;
    case WIRE_LISTEN:
        conduits_listen(guest, frame);
        break;
    case WIRE_ACCEPT:
        conduits_accept(guest, frame);
        break;
    case WIRE_FREEZE:
        freeze_all(guest, frame->channel);
        break;
    case WIRE_SETTLE:
        settle(guest, frame->channel);
        break;
    case WIRE_RENEW:
        settle_renew(guest);
        break;
    case WIRE_ADOPT:
        children_adopt(guest, frame);
        break;
    case WIRE_THAW:
        guest->frozen = false;
        children_end_unadopted(guest);
        reap(guest, WNOHANG);
        break;
    default:
        if (!children_handle(guest, frame) && !conduits_handle(guest, frame))
            watches_handle(guest, frame);
    }
}

void guest_refuse(int stream, const char *what)
{
    frame_send_done(stream, 0, (struct wire_done){.error = errno ? errno : EIO}, what);
    _exit(1);
}

void guest_serve(const struct guest_setup *setup)
{
    struct guest guest = {.setup = *setup, .current = {-1, -1}};
    struct frames frames = {.fd = setup->stream};
    struct pollfd *watched = guest_resize(NULL, POLL_CHILDREN * sizeof *watched);
    size_t room = POLL_CHILDREN;
    sigset_t child_ended;

    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    int signals = signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK);

    if (signals < 0)
        guest_refuse(setup->stream, "cannot watch for signals");
    guest.signals = signals;
    relay_init(&guest.relay, setup);
    frame_send_done(setup->stream, 0, (struct wire_done){.status = WIRE_VERSION}, NULL);

    for (;;) {
        size_t conduits_start = POLL_CHILDREN + children_watch_count(&guest);
        size_t relay_start = conduits_start + conduits_watch_count(&guest);
        size_t count = relay_start + relay_watch_count(&guest.relay);
        struct signalfd_siginfo signal;
        struct frame frame;

        if (count > room) {
            watched = guest_resize(watched, count * sizeof *watched);
            room = count;
        }
        watched[POLL_STREAM] = (struct pollfd){.fd = setup->stream, .events = POLLIN};
        watched[POLL_SIGNALS] = (struct pollfd){.fd = guest.frozen ? -1 : signals, .events = POLLIN};
        watched[POLL_WATCHES] = (struct pollfd){.fd = watches_descriptor(&guest), .events = POLLIN};
        children_watch(&guest, watched + POLL_CHILDREN);
        conduits_watch(&guest, watched + conduits_start);
        relay_watch(&guest.relay, watched + relay_start);

        int ready = poll(watched, count, memory_is_untidy() ? TIDY_AFTER_MILLISECONDS : -1);

        if (ready == 0) {
            frames_tidy(&frames);
            memory_tidy();
        }
        if (ready <= 0)
            continue;

        /* First, so that the engine hears of what a command sent before it hears that the command ended. */
        relay_move_data(&guest.relay, watched + relay_start);
        children_move_data(&guest, watched + POLL_CHILDREN);
        conduits_move_data(&guest, watched + conduits_start);
        if (watched[POLL_WATCHES].revents)
            watches_move_events(&guest);
        if (watched[POLL_SIGNALS].revents && read(signals, &signal, sizeof signal) > 0)
            reap(&guest, WNOHANG);
        if (watched[POLL_STREAM].revents)
            frames_fill(&frames);
        while (frames_next(&frames, &frame))
            handle_frame(&guest, &frame);
        children_prune(&guest);
        conduits_prune(&guest);
        relay_prune(&guest.relay);
    }
}

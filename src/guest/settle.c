#include "guest/settle.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "guest/children.h"
#include "guest/conduits.h"
#include "guest/tasks.h"
#include "guest/watches.h"

#define LAST_PID "sys/kernel/ns_last_pid"

struct parcel {
    int32_t value;
    struct iovec content;
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct cmsghdr *wrap(struct parcel *parcel)
{
    parcel->content = (struct iovec){&parcel->value, sizeof parcel->value};
    parcel->message = (struct msghdr){.msg_iov = &parcel->content,
                                      .msg_iovlen = 1,
                                      .msg_control = parcel->control,
                                      .msg_controllen = sizeof parcel->control};
    return CMSG_FIRSTHDR(&parcel->message);
}

static bool send_descriptor(int socket, int fd)
{
    struct parcel parcel = {.value = fd};
    struct cmsghdr *header = wrap(&parcel);

    *header = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    return sendmsg(socket, &parcel.message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

/* Returns -1 when none is waiting. */
static int receive_descriptor(int socket, int32_t *value)
{
    struct parcel parcel = {0};
    const struct cmsghdr *header = wrap(&parcel);
    int fd = -1;

    if (recvmsg(socket, &parcel.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) > 0 && header->cmsg_len > 0)
        memcpy(&fd, CMSG_DATA(header), sizeof fd);
    *value = parcel.value;
    return fd;
}

static void move_descriptor(int fd, int number)
{
    if (fd == number)
        return;
    if (dup3(fd, number, number > STDERR_FILENO ? O_CLOEXEC : 0) < 0)
        _exit(EXIT_BROKEN);
    close(fd);
}

/* Closes each but the children's and those that are `kept`, after sending it to the locker if there is one.
 */
static void give_up_descriptors(const struct guest *guest, const int *kept, size_t count, int locker)
{
    DIR *descriptors = tasks_open(guest->setup.proc, "1/fd");

    for (int fd; descriptors && (fd = tasks_next(descriptors));) {
        bool stays = fd <= STDERR_FILENO || fd == dirfd(descriptors) || children_own(guest, fd);

        for (size_t i = 0; i < count; i++)
            stays |= fd == kept[i];
        if (!stays && (locker < 0 || send_descriptor(locker, fd)))
            close(fd);
    }
    if (descriptors)
        closedir(descriptors);
}

static void deposit(const struct guest *guest, int door, int locker)
{
    const int inward[] = {door, locker, guest->setup.proc, guest->signals};

    give_up_descriptors(guest, inward, sizeof inward / sizeof *inward, locker);
    close(locker);
}

static void withdraw(struct guest *guest, int locker)
{
    int32_t number;

    /* Out of the way of the numbers that are to come. */
    move_descriptor(locker, SETTLE_DOOR);
    for (int fd; (fd = receive_descriptor(SETTLE_DOOR, &number)) >= 0;) {
        if (number >= SETTLE_STREAM)
            move_descriptor(fd, number == SETTLE_STREAM ? guest->setup.stream : number);
        else if (number > SETTLE_RAW(RAW_COUNT))
            guest->setup.raw[SETTLE_RAW(number)] = fd;
    }
}

static void forget_channels(struct guest *guest)
{
    conduits_forget(guest);
    watches_forget(guest);
    relay_forget(&guest->relay);
}

static void greet_as_copy(struct guest *guest)
{
    relay_init(&guest->relay, &guest->setup);
    children_await_adoption(guest);
    guest->frozen = true;
    frame_send_done(guest->setup.stream, 0, (struct wire_done){.status = WIRE_VERSION}, NULL);
}

static void revive(struct guest *guest, int locker, const char *last_pid)
{
    forget_channels(guest);
    memset(guest->setup.raw, -1, sizeof guest->setup.raw);
    withdraw(guest, locker);

    /* Pids go on from where they were, so that none is soon used twice. */
    int counter = openat(guest->setup.proc, LAST_PID, O_WRONLY | O_CLOEXEC);

    if (counter >= 0) {
        (void)!write(counter, last_pid, strlen(last_pid));
        close(counter);
    }
    greet_as_copy(guest);
}

void settle_renew(struct guest *guest)
{
    const struct guest_setup *setup = &guest->setup;
    const int kept[] = {setup->stream,       setup->proc,         guest->signals,       setup->agent.pids,
                        setup->agent.mounts, setup->grader.pids,  setup->grader.mounts, setup->raw[RAW_TCP],
                        setup->raw[RAW_UDP], setup->raw[RAW_ICMP]};

    give_up_descriptors(guest, kept, sizeof kept / sizeof *kept, -1);
    forget_channels(guest);
    greet_as_copy(guest);
}

static void take_orders(struct guest *guest, int door)
{
    struct pollfd watched[] = {{.fd = door, .events = POLLIN}, {.fd = guest->setup.stream, .events = POLLIN}};
    char last_pid[16] = "";
    int32_t order;

    while (poll(watched, 2, -1) < 0 || watched[0].revents) {
        int locker = receive_descriptor(door, &order);

        if (locker < 0)
            continue;
        /* CRIU looks at our namespaces as the sandbox's root. Commands lack our capabilities, so they cannot.
         */
        prctl(PR_SET_DUMPABLE, order == SETTLE_DEPOSIT);
        if (order == SETTLE_WITHDRAW) {
            withdraw(guest, locker);
            return;
        }
        if (order == SETTLE_REVIVE) {
            revive(guest, locker, last_pid);
            return;
        }
        read_small_file(guest->setup.proc, LAST_PID, last_pid, sizeof last_pid);
        deposit(guest, door, locker);
        watched[1].fd = -1;
    }
}

void settle(struct guest *guest, uint32_t channel)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        frame_send_done(guest->setup.stream, channel, (struct wire_done){.error = errno}, NULL);
        return;
    }
    /* Its session was the launcher's, which no copy can have. */
    setsid();
    move_descriptor(ends[1], SETTLE_DOOR);
    frame_send_done(guest->setup.stream, channel, (struct wire_done){0}, NULL);
    take_orders(guest, ends[0]);
    close(ends[0]);
    /* Both were /dev/null. */
    if (dup2(STDOUT_FILENO, SETTLE_DOOR) < 0)
        _exit(EXIT_BROKEN);
}

#include "rollout/live/channel.h"

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/memory.h"

/* The number is the version of the requests and replies. */
#define NAME_PREFIX "rollcage-live-1-"
#define OVERFLOW_UID 65534

bool channel_find(const char *home, const char *run, struct channel_address *address)
{
    struct stat status;
    char digest[HASH_SIZE];

    if (stat(home, &status) < 0)
        return false;

    struct hash *hash = hash_start();

    hash_add(hash, &status.st_dev, sizeof status.st_dev);
    hash_add(hash, &status.st_ino, sizeof status.st_ino);
    hash_add_string(hash, run);
    hash_finish(hash, digest);
    address->name = (struct sockaddr_un){.sun_family = AF_UNIX};

    int length =
        snprintf(address->name.sun_path + 1, sizeof address->name.sun_path - 1, NAME_PREFIX "%s", digest);

    address->size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return true;
}

static bool sees_every_user(void)
{
    FILE *map = fopen("/proc/self/uid_map", "re");
    char count[16] = "";

    if (!map)
        return false;

    bool is_whole = fscanf(map, "%*s %*s %15s", count) == 1 && strtoull(count, NULL, 10) == UINT32_MAX;

    fclose(map);
    return is_whole;
}

/*
 * The kernel gives the peer's id as our own user namespace sees it. In an ordinary user's engine that user is
 * 0, whichever namespace the peer is in, and all others are the overflow id: root too, who is therefore
 * refused.
 */
bool channel_is_trusted(int fd)
{
    struct ucred peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return false;
    if (peer.uid == OVERFLOW_UID && !sees_every_user())
        return false;
    return peer.uid == geteuid() || peer.uid == 0;
}

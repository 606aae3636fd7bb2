#include "base/id.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static const char alphabet[] = "0123456789abcdefghjkmnpqrstvwxyz";

void random_bytes(void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = getrandom((char *)bytes + done, size - done, 0);

        if (got < 0 && errno != EINTR) {
            perror("rollcage: getrandom");
            abort();
        }
        if (got > 0)
            done += (size_t)got;
    }
}

void id_generate(char id[ID_SIZE])
{
    unsigned char bytes[ID_SIZE - 1];

    random_bytes(bytes, sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++)
        id[i] = alphabet[bytes[i] % 32];
    id[ID_SIZE - 1] = '\0';
}

bool is_id(const char *text)
{
    return text && strspn(text, alphabet) == ID_SIZE - 1 && !text[ID_SIZE - 1];
}

/* One step of SplitMix64. */
static uint64_t mix(uint64_t value)
{
    value += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

uint32_t seed_derive(uint64_t seed, const char *label, uint64_t index)
{
    uint64_t state = mix(seed);

    for (const char *letter = label; *letter; letter++)
        state = mix(state ^ (unsigned char)*letter);
    return (uint32_t)(mix(mix(state) ^ index) >> 33);
}

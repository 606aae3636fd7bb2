#include "base/hash.h"

/* EVP runs the same code, but first reads OpenSSL's settings and loads its providers, which takes
 * milliseconds. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <string.h>

#include "base/memory.h"

struct hash {
    SHA256_CTX context;
};

struct hash *hash_start(void)
{
    struct hash *hash = allocate(sizeof *hash);

    SHA256_Init(&hash->context);
    return hash;
}

void hash_add(struct hash *hash, const void *bytes, size_t size)
{
    SHA256_Update(&hash->context, bytes, size);
}

void hash_add_string(struct hash *hash, const char *text)
{
    hash_add(hash, text, strlen(text) + 1);
}

void hash_finish(struct hash *hash, char hex[HASH_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    unsigned char digest[(HASH_SIZE - 1) / 2];

    SHA256_Final(digest, &hash->context);
    free(hash);
    for (size_t i = 0; i < sizeof digest; i++) {
        hex[2 * i] = digits[digest[i] >> 4];
        hex[2 * i + 1] = digits[digest[i] & 15];
    }
    hex[HASH_SIZE - 1] = '\0';
}

void hash_bytes(const void *bytes, size_t size, char hex[HASH_SIZE])
{
    struct hash *hash = hash_start();

    hash_add(hash, bytes, size);
    hash_finish(hash, hex);
}

int hash_fd(int fd, char hex[HASH_SIZE], struct error *err)
{
    struct hash *hash = hash_start();
    char block[64 * KIB];
    ssize_t size;

    while ((size = TEMP_FAILURE_RETRY(read(fd, block, sizeof block))) > 0)
        hash_add(hash, block, (size_t)size);

    int result = size < 0 ? error_errno(err, "cannot read") : 0;

    hash_finish(hash, hex);
    return result;
}

bool is_hash(const char *text)
{
    return text && strspn(text, "0123456789abcdef") == HASH_SIZE - 1 && !text[HASH_SIZE - 1];
}

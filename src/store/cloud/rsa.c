/* It borrows the libcrypto that libcurl loads. Linking that much of it would slow every start of the program.
 */
#include "store/cloud/rsa.h"

#include <dlfcn.h>
#include <openssl/pem.h>

#define LIBRARY "libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)
#define LARGEST_SIGNATURE 2048
#define LOADED(function) ((__typeof__(function) *)dlsym(library, #function))

int rsa_sign(const char *pem, const struct buffer *message, struct buffer *signature, struct error *err)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

    if (!library)
        return error_set(err, ERROR_SYSTEM, "a service account's key takes " LIBRARY ": %s", dlerror());

    BIO *text = LOADED(BIO_new_mem_buf)(pem, -1);
    /* With a password, even an empty one, it never asks the terminal for one. */
    EVP_PKEY *key = LOADED(PEM_read_bio_PrivateKey)(text, NULL, NULL, "");
    EVP_MD_CTX *context = LOADED(EVP_MD_CTX_new)();
    size_t size = LARGEST_SIGNATURE;
    bool is_signed = key && context &&
                     LOADED(EVP_DigestSignInit)(context, NULL, LOADED(EVP_sha256)(), NULL, key) == 1 &&
                     LOADED(EVP_DigestSign)(context, (unsigned char *)buffer_reserve(signature, size), &size,
                                            (const unsigned char *)message->data, message->size) == 1;

    LOADED(EVP_MD_CTX_free)(context);
    LOADED(EVP_PKEY_free)(key);
    LOADED(BIO_free)(text);
    if (!is_signed)
        return error_set(err, ERROR_INPUT, "its private_key is not an RSA key in PEM");
    buffer_resize(signature, size);
    return 0;
}

/* Which helper a cloud's registry gets when Docker's config.json names none. Nothing is connected to. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/file.h"
#include "image/login.h"

#define ECR "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
#define ARTIFACTS "europe-west4-docker.pkg.dev"

static char folder[] = "/tmp/rollcage-login-XXXXXX";

static void write_here(const char *name, const char *text)
{
    AUTO_FREE char *path = format_string("%s/%s", folder, name);
    struct error err;

    assert_int_equal(write_file(AT_FDCWD, path, text, strlen(text), 0755, &err), 0);
}

static void install(const char *program, const char *user)
{
    AUTO_FREE char *script =
        format_string("#!/bin/sh\necho '{\"Username\":\"%s\",\"Secret\":\"b\"}'\n", user);

    write_here(program, script);
}

/* `expected` is the login, or the start of why there is none, or "". */
static void expect(const char *registry, const char *expected)
{
    AUTO(registry_login_free) struct registry_login login = {0};
    struct error err;

    assert_int_equal(registry_login_find(registry, &login, &err), 0);

    const char *found = login.basic ? login.basic : login.problem ? login.problem : "";
    AUTO_FREE char *start = copy_bytes(found, *expected ? strnlen(found, strlen(expected)) : strlen(found));

    assert_string_equal(start, expected);
}

static void test_a_cloud_has_its_own_helper(void **state)
{
    (void)state;
    expect(ECR,
           "docker-credential-ecr-login gave no login for " ECR ": cannot run it, as it is not on the PATH");
    expect(ARTIFACTS, "docker-credential-gcr or docker-credential-gcloud gave no login");
    install("docker-credential-ecr-login", "e");
    install("docker-credential-gcloud", "g");
    expect(ECR, "ZTpi");
    expect(ARTIFACTS, "Zzpi");
    install("docker-credential-gcr", "r");
    expect("us.gcr.io", "cjpi");
    expect(ECR ".example.com", "");
    expect("notgcr.io", "");
    write_here("config.json", "{\"auths\": {\"" ECR "\": {\"auth\": \"b3du\"}}}");
    expect(ECR, "b3du");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_cloud_has_its_own_helper)};
    struct error err;

    if (!mkdtemp(folder))
        return 1;
    setenv("PATH", folder, 1);
    setenv("DOCKER_CONFIG", folder, 1);

    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    remove_tree(AT_FDCWD, folder, &err);
    return failures;
}

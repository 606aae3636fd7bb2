/* Files and folders on the host. All of it blocks; descriptors are close-on-exec. `dir` may be AT_FDCWD. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/string_list.h"

/* openat() that treats `root` as "/": no link or ".." leads out of it. Returns -1 with errno. */
int open_in_root(int root, const char *path, int flags, mode_t mode);
/* openat() that fails with EXDEV when the path would leave `dir`. Returns -1 with errno. */
int open_beneath(int dir, const char *path, int flags, mode_t mode);

/* Appends what is left of `fd`. More than `limit` bytes is ERROR_INPUT with code EFBIG. */
int read_all(int fd, size_t limit, struct buffer *content, struct error *err);
int read_file(int dir, const char *path, size_t limit, struct buffer *content, struct error *err);
/* Returns -1 with errno. */
int write_all(int fd, const void *bytes, size_t size);
/* Creates or truncates. */
int write_file(int dir, const char *path, const void *bytes, size_t size, mode_t mode, struct error *err);
/* Copies a regular file of `size` bytes into an empty one. Its holes stay holes. */
int copy_file_content(int source, int target, off_t size, struct error *err);

/* Like mkdir -p. */
int make_folders(int dir, const char *path, mode_t mode, struct error *err);
/* Opens a folder for readdir() without following a last link. Returns NULL with errno. */
DIR *open_folder(int dir, const char *path);
/* readdir() without "." and "..", and with d_type filled on every file system. */
struct dirent *next_entry(DIR *folder);
/* The names in a folder, sorted. */
int list_folder(int dir, const char *path, struct string_list *names, struct error *err);

/* Like rm -rf, at any depth, following no link. A missing path is no failure. */
int remove_tree(int dir, const char *path, struct error *err);
/* The same, but keeps the folder itself. */
int empty_folder(int dir, const char *path, struct error *err);

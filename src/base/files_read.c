#include "base/files_read.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/map.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map known;

static uint64_t key_of(const struct stat *status)
{
    return hash_u64(status->st_dev) ^ status->st_ino;
}

void files_read_add(const struct stat *status)
{
    if (!S_ISREG(status->st_mode))
        return;
    pthread_mutex_lock(&lock);
    map_insert(&known, key_of(status));
    pthread_mutex_unlock(&lock);
}

void files_read_add_descriptor(int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) == 0)
        files_read_add(&status);
}

void files_read_add_path(const char *path)
{
    struct stat status;
    if (path && stat(path, &status) == 0)
        files_read_add(&status);
}

void files_read_add_source(const char *source)
{
    if (strcmp(source, "-") == 0)
        files_read_add_descriptor(STDIN_FILENO);
    else
        files_read_add_path(source);
}

bool files_read_has(const struct stat *status)
{
    pthread_mutex_lock(&lock);
    bool is_known = map_find(&known, key_of(status));
    pthread_mutex_unlock(&lock);
    return is_known;
}

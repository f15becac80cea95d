#include "cache.h"

#include <dwell.h>
#include <pthread.h>
#include <string.h>

enum {
    ENTRY_COUNT = 256
};

static struct entry {
    const char *sql;
    char argument[32];
    struct rows rows;
} entries[ENTRY_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct entry *entry_for(const char *argument)
{
    size_t hash = 0;
    for (; *argument; argument++)
        hash = hash * 31 + (unsigned char)*argument;
    return &entries[hash % ENTRY_COUNT];
}

bool cache_query(struct rows *rows, const char *sql, const char *argument)
{
    DWELL_SCOPE("cache");
    struct entry *entry = entry_for(argument);

    pthread_mutex_lock(&lock);
    bool hit = entry->sql == sql && strcmp(entry->argument, argument) == 0;
    if (hit)
        *rows = entry->rows;
    pthread_mutex_unlock(&lock);

    dwell_note("result", hit ? "hit" : "miss");
    if (hit)
        return true;
    if (!store_query(rows, sql, argument))
        return false;

    size_t size = strlen(argument) + 1;
    if (size <= sizeof entry->argument) {
        pthread_mutex_lock(&lock);
        entry->sql = sql;
        memcpy(entry->argument, argument, size);
        entry->rows = *rows;
        pthread_mutex_unlock(&lock);
    }
    return true;
}

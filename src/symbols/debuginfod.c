#include "symbols/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/debug_log.h"
#include "base/text.h"

/* A server that is down would otherwise cost a timeout for each binary. */
static const int64_t pause_after_failure_ns = 60 * 1000000000LL;

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* libdebuginfod has no call that looks only in its cache. These are the folders of its manual. */
char *debuginfod_cached_path(const char *build_id)
{
    if (!setting(DEBUGINFOD_URLS_ENV_VAR))
        return NULL;
    const char *home = setting("HOME") ?: "";
    AUTO_FREE char *old = format_string("%s/.debuginfod_client_cache", home);
    const char *folder =
        setting(DEBUGINFOD_CACHE_PATH_ENV_VAR) ?: (access(old, F_OK) == 0 ? old : NULL);
    if (folder)
        return format_string("%s/%s/debuginfo", folder, build_id);
    const char *caches = setting("XDG_CACHE_HOME");
    return format_string("%s%s/debuginfod_client/%s/debuginfo", caches ?: home,
                         caches ? "" : "/.cache", build_id);
}

/* A descriptor, or a negative errno. */
static int ask_servers(void *library, const char *build_id, char **path)
{
    __typeof__(debuginfod_begin) *begin = dlsym(library, "debuginfod_begin");
    __typeof__(debuginfod_find_debuginfo) *find = dlsym(library, "debuginfod_find_debuginfo");
    __typeof__(debuginfod_end) *end = dlsym(library, "debuginfod_end");
    debuginfod_client *client = begin();
    if (!client)
        return -errno; /* ENOSYS, from a library that was built without its client */
    int result = find(client, (const unsigned char *)build_id, 0, path);
    end(client);
    return result;
}

struct error *debuginfod_download(const char *build_id, char **path)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int failure;
    static int64_t retry_at_ns;
    *path = NULL;
    if (!setting(DEBUGINFOD_URLS_ENV_VAR))
        return NULL;
    /* Loaded on first use for the same reason as libcurl, which it brings. */
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
    if (!library)
        return error_new("%s", dlerror());

    pthread_mutex_lock(&lock);
    int result = failure;
    if (clock_ns(CLOCK_MONOTONIC) >= retry_at_ns) {
        result = ask_servers(library, build_id, path);
        /* EFBIG is a file over DEBUGINFOD_MAXSIZE, which says nothing about the next. */
        if (result < 0 && result != -ENOENT && result != -EFBIG) {
            failure = result;
            retry_at_ns = clock_ns(CLOCK_MONOTONIC) + pause_after_failure_ns;
        }
    }
    pthread_mutex_unlock(&lock);
    DEBUG_LOG(DEBUG_SYMBOLS, "debuginfod, for build id %s: %s", build_id,
              result >= 0 ? *path : strerror(-result));
    if (result >= 0)
        close(result);
    return result >= 0 || result == -ENOENT ? NULL : error_new("%s", strerror(-result));
}

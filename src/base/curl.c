#include "base/curl.h"

#include <dlfcn.h>
#include <pthread.h>

#define LIBRARY "libcurl.so.4"

struct curl_functions curl;

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library)
        return;
    __typeof__(curl_global_init) *start = dlsym(library, "curl_global_init");
    if (start(CURL_GLOBAL_DEFAULT) == CURLE_OK)
        curl = (struct curl_functions){
            dlsym(library, "curl_easy_init"),      dlsym(library, "curl_easy_setopt"),
            dlsym(library, "curl_easy_perform"),   dlsym(library, "curl_easy_getinfo"),
            dlsym(library, "curl_easy_strerror"),  dlsym(library, "curl_easy_cleanup"),
            dlsym(library, "curl_easy_header"),    dlsym(library, "curl_slist_append"),
            dlsym(library, "curl_slist_free_all"), dlsym(library, "curl_url"),
            dlsym(library, "curl_url_set"),        dlsym(library, "curl_url_get"),
            dlsym(library, "curl_url_cleanup"),    dlsym(library, "curl_getdate"),
            dlsym(library, "curl_easy_unescape"),  dlsym(library, "curl_free"),
        };
}

struct error *curl_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return curl.header
               ? NULL
               : error_new("URLs need " LIBRARY " of 7.84 or later, which cannot be loaded");
}

/* scoped_host PLUGIN now|lazy|namespace: trades blocks with a plugin that has its own scope. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) static void *host_lends(void)
{
    void *volatile block = malloc(7000);
    return block;
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    int is_apart = strcmp(arguments[2], "namespace") == 0;
    int binding = strcmp(arguments[2], "lazy") == 0 ? RTLD_LAZY : RTLD_NOW;
    void *plugin = is_apart ? dlmopen(LM_ID_NEWLM, arguments[1], binding)
                            : dlopen(arguments[1], binding | RTLD_DEEPBIND);
    if (!plugin)
        return 1;
    size_t (*keep)(void) = (size_t(*)(void))dlsym(plugin, "plugin_keeps");
    void (*release)(void *) = (void (*)(void *))dlsym(plugin, "plugin_releases");
    printf("%zu\n", keep());
    /* Blocks can only be traded if both use one allocator. */
    for (int i = 0; i < 10 && !is_apart && !getenv("KEEP_APART"); i++)
        release(host_lends());
    return 0;
}

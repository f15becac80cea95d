/* A C program that calls plug() in the library that it is given. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments)
{
    if (dlerror())
        return 1;
    printf("%s operator new\n", dlsym(RTLD_DEFAULT, "_Znwm") ? "an" : "no");
    void *plugin = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    if (!plugin)
        return 1;
    ((void (*)(void))dlsym(plugin, "plug"))();
    return 0;
}

/*
 * library_host HOW MILLISECONDS LIBRARY...
 * Calls real_work in each library in turn, for that much CPU time. HOW is one of:
 *   plain    nothing more
 *   memfd    loads the libraries from memory
 *   moved    moves its own code to anonymous memory, as huge-page loaders do
 *   foreign  puts other code in the place of real_work
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    MAX_LIBRARIES = 2000
};

typedef void work(void);
extern char etext[];

static void *load_from_memory(const char *path)
{
    int memory = memfd_create("plugin", 0);
    sendfile(memory, open(path, O_RDONLY), NULL, 1 << 24);
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", memory);
    void *library = dlopen(link, RTLD_NOW);
    close(memory);
    return library;
}

static void move_code(char *from, const char *to, work *spoiled)
{
    char *start = from - (uintptr_t)from % PAGE;
    size_t size = (size_t)(to - start + PAGE - 1) / PAGE * PAGE;
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, start, size);
#if defined(__x86_64__)
    /* mov $1000000, %ecx; 1: dec %ecx; jnz 1b; ret */
    static const uint8_t loop[] = {0xb9, 0x40, 0x42, 0x0f, 0, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
#else
    /* mov w0, #0xf0000; 1: subs w0, w0, #1; b.ne 1b; ret */
    static const uint32_t loop[] = {0x52a001e0, 0x71000400, 0x54ffffe1, 0xd65f03c0};
#endif
    if (spoiled)
        memcpy(copy + ((char *)spoiled - start), loop, sizeof loop);
    mprotect(copy, size, PROT_READ | PROT_EXEC);
    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start);
    /* The kernel tells of a change of protection, but not of a move. */
    mprotect(start, size, PROT_READ | PROT_WRITE | PROT_EXEC);
}

int main(int count, char **arguments)
{
    static work *works[MAX_LIBRARIES];
    const char *how = arguments[1];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (int i = 3; i < count; i++) {
        void *library =
            strcmp(how, "memfd") ? dlopen(arguments[i], RTLD_NOW) : load_from_memory(arguments[i]);
        works[i] = (work *)dlsym(library, "real_work");
    }
    if (strcmp(how, "moved") == 0)
        move_code((char *)main, etext, NULL);
    if (strcmp(how, "foreign") == 0)
        move_code((char *)works[3], (char *)works[3] + 16, works[3]);
    puts("ready");
    fflush(stdout);
    clock_t end = clock() + strtol(arguments[2], NULL, 10) * (CLOCKS_PER_SEC / 1000);
    while (clock() < end)
        for (int i = 3; i < count; i++)
            works[i]();
    return 0;
}

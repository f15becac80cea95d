/* Has too much code to hook in one pause. It calls all of it without end, and forks on request. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUNCTIONS 8192
#define STRIDE 2048
#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

#if defined(__aarch64__)
#define ADD_ONE "add x0, x0, #1"
#else
#define ADD_ONE "movq %rdi, %rax; addq $1, %rax"
#endif

/* Each adds one to its argument. */
// clang-format off
__asm__(".macro step\n"
        ".balign " TEXT_OF(STRIDE) "; .type step\\@, @function\n"
        "step\\@: .cfi_startproc; " ADD_ONE "; ret; .cfi_endproc\n"
        ".size step\\@, . - step\\@\n"
        ".endm\n"
        ".pushsection .text; .balign " TEXT_OF(STRIDE) "; steps:\n"
        ".rept " TEXT_OF(FUNCTIONS) "; step; .endr; .popsection");
// clang-format on
extern const char steps[] __attribute__((visibility("hidden")));

__attribute__((always_inline)) static inline void take_steps(void)
{
    long count = 0;
    for (size_t i = 0; i < FUNCTIONS; i++)
        count = ((long (*)(long))(steps + i * STRIDE))(count);
    if (count != FUNCTIONS)
        abort();
}

__attribute__((noinline)) static void root_asked(void)
{
    take_steps();
}

static void *spin(void *unused)
{
    for (;;)
        take_steps();
    return unused;
}

/* It lives as long as its parent. */
static void be_child(const int lifeline[2])
{
    close(lifeline[1]);
    take_steps();
    _exit((int)read(lifeline[0], &(char){0}, 1));
}

int main(void)
{
    pthread_t thread;
    int lifeline[2];
    if (pipe(lifeline) != 0 || pthread_create(&thread, NULL, spin, NULL) != 0)
        return 1;
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        if (strcmp(line, "fork\n") == 0) {
            pid_t child = fork();
            if (!child)
                be_child(lifeline);
            printf("%d\n", child);
        } else if (strcmp(line, "delegate\n") == 0) {
            pid_t child = fork();
            if (!child) {
                root_asked();
                _exit(0);
            }
            puts(waitpid(child, NULL, 0) == child ? "well" : "ill");
        } else {
            root_asked();
            puts("well");
        }
    }
    return 0;
}

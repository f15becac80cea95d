/*
 * A JIT compiler in miniature. It runs one function, and then puts another at the same address. Its
 * argument says how it tells of them: "map", "dump", or "buffered", a map that it never flushes.
 */
#include <elf.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "../burn.h"

#ifdef __aarch64__
/* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
static const uint32_t framed[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
/* str x30, [sp, #-32]!; blr x0; ldr x30, [sp], #32; ret. Only its table describes it. */
static const uint32_t frameless[] = {0xf81e0ffe, 0xd63f0000, 0xf84207fe, 0xd65f03c0};
/* A CIE, and an FDE in which x30 is at the bottom of 32 bytes from the second instruction on. */
static const char table[] = "\20\0\0\0\0\0\0\0\1zR\0\4\170\36\1\33\14\37\0"
                            "\24\0\0\0\30\0\0\0\0\0\0\0\20\0\0\0\0\101\16\40\236\4\0\0";
#define MACHINE EM_AARCH64
#else
/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
static const unsigned char framed[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
/* sub $24, %rsp; call *%rdi; eight of nop; add $24, %rsp; ret. Only its table describes it. */
static const unsigned char frameless[] = {0x48, 0x83, 0xec, 0x18, 0xff, 0xd7, 0x90,
                                          0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90,
                                          0x48, 0x83, 0xc4, 0x18, 0xc3};
/* A CIE, and an FDE in which the frame has 32 bytes from the second instruction on. */
static const char table[] = "\24\0\0\0\0\0\0\0\1zR\0\1\170\20\1\33\14\7\10\220\1\0\0"
                            "\20\0\0\0\34\0\0\0\0\0\0\0\23\0\0\0\0\104\16\40";
#define MACHINE EM_X86_64
#endif

static FILE *file;

/* Each generated function has a callee of its own, which shows whose a sample really is. */
KEPT static void called_by_first(void)
{
    BURN(450);
}

KEPT static void called_by_second(void)
{
    BURN(150);
}

static void put(uint64_t number, size_t size)
{
    fwrite(&number, size, 1, file);
}

static void begin_record(unsigned kind, size_t size)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    put(kind, 4);
    put(16 + size, 4);
    put((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec, 8);
}

static void dump(const char *name, const unsigned char *code, size_t size)
{
    unsigned line = size == sizeof frameless ? 19 : 8;
    begin_record(2, 32 + sizeof "toy.src");
    put((uintptr_t)code, 8), put(1, 8), put((uintptr_t)code, 8), put(line, 4), put(0, 4);
    fwrite("toy.src", sizeof "toy.src", 1, file);
    if (size == sizeof frameless) {
        begin_record(4, 24 + sizeof table);
        put(sizeof table, 8), put(0, 8), put(0, 8);
        fwrite(table, sizeof table, 1, file);
    }
    begin_record(0, 40 + strlen(name) + 1 + size);
    put(0, 8), put((uintptr_t)code, 8), put((uintptr_t)code, 8), put(size, 8), put(size, 8);
    fwrite(name, strlen(name) + 1, 1, file);
    fwrite(code, size, 1, file);
}

KEPT static void run(const char *way, const char *name, void (*callee)(void))
{
    static unsigned char *code;
    code = code
               ?: mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
                       -1, 0);
    CHECK(code != MAP_FAILED);
    int is_frameless = *way == 'd' && *name == 's';
    size_t size = is_frameless ? sizeof frameless : sizeof framed;
    memcpy(code, is_frameless ? frameless : framed, size);
    __builtin___clear_cache((char *)code, (char *)code + size);
    if (*way == 'd')
        dump(name, code, size);
    else
        fprintf(file, "%lx %zx %s\n", (uintptr_t)code, size, name);
    if (*way != 'b')
        fflush(file);
    ((void (*)(void (*)(void)))code)(callee);
    NO_TAIL_CALL();
}

int main(int count, char **arguments)
{
    CHECK(count >= 2);
    char path[64];
    snprintf(path, sizeof path, *arguments[1] == 'd' ? "jit-%d.dump" : "/tmp/perf-%d.map",
             getpid());
    CHECK((file = fopen(path, "w+")));
    if (count > 2)
        CHECK(fchown(fileno(file), (uid_t)strtol(arguments[2], NULL, 10), (gid_t)-1) == 0);
    if (*arguments[1] == 'd') {
        put(0x4a695444, 4), put(1, 4), put(40, 4), put(MACHINE, 4), put(0, 8), put(0, 8), put(0, 8);
        CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) != MAP_FAILED);
    }
    run(arguments[1], "first", called_by_first);
    run(arguments[1], "second", called_by_second);
    unlink(path);
    _exit(0);
}

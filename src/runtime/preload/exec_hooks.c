/*
 * A process that has changed its user or its root may no longer reach dwell's folder. glibc's
 * loader would then complain on the next program's standard error, and no setting silences it. So
 * these wrappers try the path first, and leave it out of that program's LD_PRELOAD if it fails.
 *
 * They also tell the recorder of a program that is not given dwell's variables, and of a Go or
 * static program, whose heap it can sample only from outside.
 *
 * They may run in the child of a vfork, or in a signal handler: they allocate only on the stack,
 * and change nothing that the caller owns.
 */
#include "runtime/preload/exec_hooks.h"

#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "runtime/core/connection.h"
#include "runtime/core/doorway.h"
#include "runtime/core/machine.h"
#include "runtime/gate/gate_report.h"
#include "wire/processors.h"

#include PROCESSOR_FILE(trampoline, h)

#define PRELOAD_PREFIX "LD_PRELOAD="

typedef __typeof__(execve) exec_function;

static exec_function *original_execve;
static exec_function *original_execvpe;
static __typeof__(execv) *original_execv;
static __typeof__(execvp) *original_execvp;
static __typeof__(execl) *original_execl, *original_execle, *original_execlp;

#define ORIGINAL(name) (original_##name ?: (exec_hooks_find_originals(), original_##name))

void exec_hooks_find_originals(void)
{
    original_execve = dlsym(RTLD_NEXT, "execve");
    original_execvpe = dlsym(RTLD_NEXT, "execvpe");
    original_execv = dlsym(RTLD_NEXT, "execv");
    original_execvp = dlsym(RTLD_NEXT, "execvp");
    original_execl = dlsym(RTLD_NEXT, "execl");
    original_execle = dlsym(RTLD_NEXT, "execle");
    original_execlp = dlsym(RTLD_NEXT, "execlp");
}

/* One path within LD_PRELOAD. */
struct entry {
    const char *variable; /* NULL for none */
    size_t start;
    size_t end;
};

/* access() goes by the real user and drops capabilities, as the exec is about to. */
__attribute__((noinline)) static bool is_unreadable_gate(const char *text, size_t length)
{
    if (length >= PATH_MAX)
        return false;
    char *path = alloca(length + 1);
    machine_copy(path, text, length);
    path[length] = '\0';
    for (const char *at = path; *at; at++)
        if (strncmp(at, GATE_PATH_MARK, strlen(GATE_PATH_MARK)) == 0)
            return SYSTEM_CALL(faccessat, AT_FDCWD, path, R_OK) != 0;
    return false;
}

static struct entry find_unreadable_gate(char *const *environment)
{
    for (; environment && *environment; environment++) {
        const char *variable = *environment;
        if (strncmp(variable, PRELOAD_PREFIX, strlen(PRELOAD_PREFIX)) != 0)
            continue;
        for (size_t start = strlen(PRELOAD_PREFIX), end = start;; end++) {
            if (variable[end] && variable[end] != ':' && variable[end] != ' ')
                continue;
            if (is_unreadable_gate(variable + start, end - start))
                return (struct entry){.variable = variable, .start = start, .end = end};
            if (!variable[end])
                break;
            start = end + 1;
        }
    }
    return (struct entry){0};
}

static bool lacks_our_variables(char *const *environment)
{
    bool has_session = false;
    bool has_gate = false;
    for (; environment && *environment; environment++) {
        has_session |= strncmp(*environment, SESSION_VARIABLE "=", sizeof SESSION_VARIABLE) == 0;
        has_gate |= strncmp(*environment, PRELOAD_PREFIX, strlen(PRELOAD_PREFIX)) == 0 &&
                    strstr(*environment, GATE_PATH_MARK);
    }
    return connection_session() && !(has_session && has_gate);
}

/* Where calls are followed, a hook in libc announces every exec. */
static bool announces_programs(void)
{
    const struct session *session = connection_session();
    return session && !session->calls.settings.max_depth && connection_awaits_execs();
}

static bool needs_attention(char *const *environment)
{
    return find_unreadable_gate(environment).variable || lacks_our_variables(environment) ||
           announces_programs();
}

/* Not by getenv: a shell has its own, which allocates. */
static const char *search_path(void)
{
    for (char **variable = environ; variable && *variable; variable++)
        if (strncmp(*variable, "PATH=", strlen("PATH=")) == 0)
            return *variable + strlen("PATH=");
    return "/bin:/usr/bin";
}

typedef bool program_test(const char *path);

/* False if execvp would not find it. */
__attribute__((noinline)) static bool test_in_search_path(const char *file, program_test *test)
{
    const char *folders = search_path();
    size_t size = strlen(file) + 1;
    if (size > NAME_MAX + 1)
        return false;
    size_t longest = strnlen(folders, PATH_MAX);
    char *path = alloca(longest + 1 + size);
    for (const char *end;; folders = end + 1) {
        end = strchr(folders, ':') ?: folders + strlen(folders);
        size_t length = (size_t)(end - folders) > longest ? 0 : (size_t)(end - folders);
        machine_copy(path, folders, length);
        path[length] = '/';
        machine_copy(path + length + (length > 0), file, size);
        if (SYSTEM_CALL(faccessat, AT_FDCWD, path, X_OK) == 0)
            return !test || test(path);
        if (!*end)
            return false;
    }
}

/* Whether the exec can succeed, and its program passes the test, unless that is NULL. */
static bool test_program(exec_function *exec, const char *path, program_test *test)
{
    if (exec == original_execvpe && !strchr(path, '/'))
        return test_in_search_path(path, test);
    return SYSTEM_CALL(faccessat, AT_FDCWD, path, X_OK) == 0 && (!test || test(path));
}

/* Go's linker puts a note with the name "Go" in a program's first page. */
static bool has_go_note(long file)
{
    uint32_t words[128];
    bool has_note = false;
    for (size_t offset = 0; !has_note && offset < SMALLEST_PAGE; offset += sizeof words) {
        long size = SYSTEM_CALL(pread64, file, words, sizeof words, offset);
        for (long i = 0; i < size / (long)sizeof *words; i++)
            has_note |= words[i] == ('G' | 'o' << 8);
    }
    return has_note;
}

/* The header of a loader's path comes before those of any code. */
static bool is_static(long file)
{
    Elf64_Ehdr header = {0};
    SYSTEM_CALL(pread64, file, &header, sizeof header, 0);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment = {0};
        SYSTEM_CALL(pread64, file, &segment, sizeof segment, header.e_phoff + i * sizeof segment);
        if (segment.p_type == PT_INTERP || segment.p_type == PT_LOAD)
            return segment.p_type == PT_LOAD;
    }
    return false;
}

__attribute__((noinline)) static bool is_go_or_static(const char *path)
{
    long file = SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file < 0)
        return false;
    bool is_either = is_static(file) || has_go_note(file);
    SYSTEM_CALL(close, file);
    return is_either;
}

/* Reports only an exec that can succeed, as a shell tries each folder of PATH in turn. */
static void report(exec_function *exec, const char *path, char *const *environment,
                   enum refusal_cause cause)
{
    static const short needed[] = {SYS_socket, SYS_connect, SYS_sendto, SYS_close};
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        if (system_call_set_has(&machine_forbidden_calls, needed[i]))
            return;
    if (test_program(exec, path, NULL))
        gate_report(environment, (struct refusal){.cause = cause, .executable = path});
}

/* Calls itself for the gates of outer recordings, if dwell runs under dwell. */
// NOLINTNEXTLINE(misc-no-recursion)
static int exec_without_gate(exec_function *exec, const char *path, char *const *arguments,
                             char *const *environment)
{
    struct entry gate = find_unreadable_gate(environment);
    if (!gate.variable)
        return exec(path, arguments, environment);
    report(exec, path, environment, REFUSAL_UNREADABLE);

    const char *rest = gate.variable + gate.end + (gate.variable[gate.end] != '\0');
    char *shortened = alloca(gate.start + strlen(rest) + 1);
    machine_copy(shortened, gate.variable, gate.start);
    machine_copy(shortened + gate.start, rest, strlen(rest) + 1);

    size_t count = 0;
    while (environment[count])
        count++;
    char **changed = alloca((count + 1) * sizeof *changed);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (environment[i] != gate.variable)
            changed[kept++] = environment[i];
        else if (shortened[strlen(PRELOAD_PREFIX)])
            changed[kept++] = shortened;
    changed[kept] = NULL;
    return exec_without_gate(exec, path, arguments, changed);
}

static int exec_with_care(exec_function *exec, const char *path, char *const *arguments,
                          char *const *environment)
{
    if (lacks_our_variables(environment) && doorway_is_safe(connection_setting()))
        report(exec, path, (char *[]){(char *)connection_setting(), NULL}, REFUSAL_ENVIRONMENT);
    if (announces_programs() && test_program(exec, path, is_go_or_static))
        connection_announce_exec();
    return exec_without_gate(exec, path, arguments, environment);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
EXPORTED int execve(const char *path, char *const *arguments, char *const *environment)
{
    if (needs_attention(environment))
        return exec_with_care(ORIGINAL(execve), path, arguments, environment);
    return ORIGINAL(execve)(path, arguments, environment);
}

EXPORTED int execvpe(const char *file, char *const *arguments, char *const *environment)
{
    if (needs_attention(environment))
        return exec_with_care(ORIGINAL(execvpe), file, arguments, environment);
    return ORIGINAL(execvpe)(file, arguments, environment);
}

EXPORTED int execv(const char *path, char *const *arguments)
{
    if (needs_attention(environ))
        return exec_with_care(ORIGINAL(execve), path, arguments, environ);
    return ORIGINAL(execv)(path, arguments);
}

EXPORTED int execvp(const char *file, char *const *arguments)
{
    if (needs_attention(environ))
        return exec_with_care(ORIGINAL(execvpe), file, arguments, environ);
    return ORIGINAL(execvp)(file, arguments);
}

static int exec_list(exec_function *exec, const char *path, const char *first, va_list rest,
                     bool ends_with_environment)
{
    va_list counted;
    va_copy(counted, rest);
    size_t count = 1;
    while (va_arg(counted, char *))
        count++;
    va_end(counted);
    char **arguments = alloca((count + 1) * sizeof *arguments);
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return exec_with_care(exec, path, arguments,
                          ends_with_environment ? va_arg(rest, char *const *) : environ);
}

/*
 * The variadic forms choose a path before reading their arguments, so even execle checks `environ`.
 */
#define DEFINE_LIST_FORM(name, array_form, ends_with_environment) \
    static int name##_with_care(const char *path, const char *first, ...) \
    { \
        va_list rest; \
        va_start(rest, first); \
        int result = exec_list(ORIGINAL(array_form), path, first, rest, ends_with_environment); \
        va_end(rest); \
        return result; \
    } \
    void *choose_##name(void); \
    __attribute__((used)) void *choose_##name(void) \
    { \
        return needs_attention(environ) ? name##_with_care : ORIGINAL(name); \
    } \
    DEFINE_TRAMPOLINE(name, choose_##name);

DEFINE_LIST_FORM(execl, execve, false)
DEFINE_LIST_FORM(execle, execve, true)
DEFINE_LIST_FORM(execlp, execvpe, false)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

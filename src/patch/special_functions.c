#include "patch/special_functions.h"

#include "base/text.h"

#define SWITCHES_STACKS "it moves to another frame or stack"

static const struct {
    const char *names;
    enum site_role role;
    const char *refusal;
} in_libc[] = {
    {.names = " longjmp _longjmp siglongjmp __longjmp_chk ",
     .role = ROLE_LONGJMP,
     .refusal = SWITCHES_STACKS},
    {.names = " swapcontext ", .role = ROLE_SWAP_CONTEXT, .refusal = SWITCHES_STACKS},
    {.names = " setcontext ", .role = ROLE_SET_CONTEXT, .refusal = SWITCHES_STACKS},
    {.names = " sigaltstack ",
     .role = ROLE_SIGNAL_STACK,
     .refusal = "dwell watches it, to know the signal stack"},
    {.names = " execve execveat fexecve ", .role = ROLE_EXEC},
    {.names = " dlopen dlmopen dlsym dlvsym dl_iterate_phdr backtrace ",
     .role = ROLE_READS_RETURN_ADDRESS,
     .refusal = READS_RETURN_ADDRESS},
    {.names = " setjmp _setjmp sigsetjmp __sigsetjmp getcontext vfork clone __clone __clone3 "
              "mcount _mcount __fentry__ ",
     .role = ROLE_CALL,
     .refusal = READS_RETURN_ADDRESS},
};

static const struct {
    const char *prefix;
    const char *refusal; /* NULL: it is not worth a mention */
} anywhere[] = {
    {"_Unwind_", "it is part of the unwinder"},
    {"uw_", "it is part of the unwinder"},
    {"_ZN9libunwind", "it is part of the unwinder"},
    {"__unw_", "it is part of the unwinder"},
    {"__morestack", SWITCHES_STACKS},
    {"_dl_tlsdesc_", NULL}, /* these two have calling conventions of their own */
    {"OUTLINED_FUNCTION_", NULL},
    {"__llvm_retpoline", NULL},
    {"__libc_start_main", NULL},
    {"dwell_", NULL},
};

void special_function_apply(struct code_function *function, const char *symbol, bool is_in_libc)
{
    const char *cold = strstr(symbol, ".cold");
    function->is_fragment |= cold && (!cold[strlen(".cold")] || cold[strlen(".cold")] == '.');
    for (size_t i = 0; i < COUNT_OF(anywhere); i++) {
        if (starts_with(symbol, anywhere[i].prefix)) {
            function->refusal = anywhere[i].refusal;
            function->is_fragment |= !anywhere[i].refusal;
        }
    }
    if (machine_is_compilers_helper(symbol)) {
        function->refusal = NULL;
        function->is_fragment = true;
    }
    for (size_t i = 0; is_in_libc && i < COUNT_OF(in_libc); i++) {
        if (is_among_words(in_libc[i].names, symbol)) {
            function->role = in_libc[i].role;
            function->refusal = in_libc[i].refusal;
        }
    }
    function->has_stand_in |=
        is_in_libc &&
        is_among_words(" pthread_create pthread_join pthread_tryjoin_np pthread_timedjoin_np "
                       "pthread_clockjoin_np thrd_create thrd_join malloc calloc realloc "
                       "free memalign posix_memalign aligned_alloc ",
                       symbol);
}

void special_function_apply_static(struct code_function *function, const char *symbol)
{
    bool finds_object = strcmp(symbol, "_dl_find_object") == 0;
    if (finds_object || strcmp(symbol, "dl_iterate_phdr") == 0) {
        function->role = finds_object ? ROLE_FIND_OBJECT : ROLE_LIST_OBJECTS;
        function->refusal = "dwell watches it, to keep exceptions working";
    }
}

bool special_function_runs_more(const char *symbol)
{
    return is_among_words(
        " dlopen dlmopen system popen posix_spawn posix_spawnp execl execle execlp execv "
        "execve execveat execvp execvpe fexecve ",
        symbol);
}

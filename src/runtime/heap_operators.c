/*
 * Stands in for C++'s operator new and operator delete. The C++ library's own call malloc and
 * free, where they are counted, so these only jump to them. An allocator's own do not.
 */
#include <stdlib.h>

#include "runtime/heap_hooks.h"

/* Every form takes a size or a block, and then up to two more words, which we pass along. */
typedef void *new_function(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_function(void *block, uintptr_t second, uintptr_t third);

#define WITH_ARRAY_FORM(action, single, array, suffix, ...) \
    action(single##suffix, __VA_ARGS__) action(array##suffix, __VA_ARGS__)
#define NEW_FORM(action, ...) WITH_ARRAY_FORM(action, Znwm, Znam, __VA_ARGS__)
#define DELETE_FORM(action, suffix) WITH_ARRAY_FORM(action, ZdlPv, ZdaPv, suffix, 0)

/* The rest of the mangled name, and whether the second word is an alignment. */
#define EACH_NEW(action) \
    NEW_FORM(action, , false) \
    NEW_FORM(action, RKSt9nothrow_t, false) \
    NEW_FORM(action, St11align_val_t, true) \
    NEW_FORM(action, St11align_val_tRKSt9nothrow_t, true)

#define EACH_DELETE(action) \
    DELETE_FORM(action, ) \
    DELETE_FORM(action, m) \
    DELETE_FORM(action, RKSt9nothrow_t) \
    DELETE_FORM(action, St11align_val_t) \
    DELETE_FORM(action, mSt11align_val_t) \
    DELETE_FORM(action, St11align_val_tRKSt9nothrow_t)

struct operator_target {
    void *function; /* NULL if the program had no C++ library when it started */
    void *shortcut; /* the same, if there is nothing for us to count */
};

#define TARGET(name, unused) static struct operator_target next_##name;
EACH_NEW(TARGET)
EACH_DELETE(TARGET)

static void resolve(struct operator_target *target, const char *name, bool is_allocators)
{
    target->function = dlsym(RTLD_NEXT, name);
    target->shortcut = is_allocators ? NULL : target->function;
    if (!target->function)
        dlerror();
}

void heap_hooks_resolve_operators(void *next_malloc)
{
    void *plain = dlsym(RTLD_NEXT, "_Znwm");
    if (!plain) {
        dlerror();
        return;
    }
    bool is_allocators = module_of(plain) == module_of(next_malloc);
#define RESOLVE(name, unused) resolve(&next_##name, "_" #name, is_allocators);
    EACH_NEW(RESOLVE)
    EACH_DELETE(RESOLVE)
}

/* For C++ code that a C program has loaded with dlopen, and whose library we cannot see. */
static void *new_for_plugin(const char *name, void *caller, bool is_aligned, size_t size,
                            uintptr_t second, uintptr_t third)
{
    size_t nonzero = size ? size : 1;
    size_t rounded = (nonzero + second - 1) & -second;
    void *block = !is_aligned ? malloc(nonzero) : rounded ? aligned_alloc(second, rounded) : NULL;
    Dl_info info;
    if (block || !dladdr(caller, &info))
        return block;
    /* The plugin's own operator knows how to call the new-handler and to throw. */
    void *plugin = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    new_function *own = plugin ? dlsym(plugin, name) : NULL;
    if (plugin)
        dlclose(plugin);
    return own && module_of(own) != module_of(new_for_plugin) ? own(size, second, third) : NULL;
}

/* The counting is out of line, so that the usual path is one jump and needs no frame. */
#define DEFINE_NEW(name, is_aligned) \
    __attribute__((noinline)) static void *count_##name(size_t size, uintptr_t second, \
                                                        uintptr_t third, void *caller) \
    { \
        if (!next_##name.function) \
            heap_hooks_resolve(); \
        if (!next_##name.function) \
            return new_for_plugin("_" #name, caller, is_aligned, size, second, third); \
        return COUNTED(size, ((new_function *)next_##name.function)(size, second, third)); \
    } \
    EXPORTED new_function hook_##name __asm__("_" #name); \
    void *hook_##name(size_t size, uintptr_t second, uintptr_t third) \
    { \
        if (next_##name.shortcut) \
            return ((new_function *)next_##name.shortcut)(size, second, third); \
        return count_##name(size, second, third, __builtin_return_address(0)); \
    }

#define DEFINE_DELETE(name, unused) \
    __attribute__((noinline)) static void count_##name(void *block, uintptr_t second, \
                                                       uintptr_t third) \
    { \
        if (!next_##name.function) \
            heap_hooks_resolve(); \
        heap_note_free(FROM_MALLOC, block); \
        if (next_##name.function) \
            FREE_COUNTED(block, ((delete_function *)next_##name.function)(block, second, third)); \
        else \
            free(block); \
    } \
    EXPORTED delete_function hook_##name __asm__("_" #name); \
    void hook_##name(void *block, uintptr_t second, uintptr_t third) \
    { \
        if (next_##name.shortcut) \
            ((delete_function *)next_##name.shortcut)(block, second, third); \
        else \
            count_##name(block, second, third); \
    }

EACH_NEW(DEFINE_NEW)
EACH_DELETE(DEFINE_DELETE)

#include "runtime/preload/loader_watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "runtime/calls/install.h"
#include "runtime/core/host.h"
#include "runtime/core/libc_details.h"
#include "runtime/heap/heap_redirect.h"
#include "runtime/heap/heap_wrappers.h"

enum {
    MAX_MODULES = 4096,
    FIRST_SPACE = 16 << 10,
};

/* Only the thread that holds the loader's lock changes these. */
static struct known_module {
    const struct link_map *map;
    uint64_t bias;
    uint32_t size; /* of its description */
    bool is_loaded;
    struct installed_hooks hooks;
} * known;
static size_t known_space; /* in bytes */
static size_t known_count;
/*
 * The wire_module records, kept to resend in a forked child, when the paths may no longer resolve.
 */
static char *descriptions;
static size_t descriptions_space;
static size_t descriptions_size;
static struct ring_writer writer;
static uint64_t vdso_address;
static bool started_by_loader;
static bool hooks_modules;
static volatile bool updating;
static volatile bool stale;

bool host_modules_are_stale(void)
{
    return stale;
}

static void miss_change(void)
{
    stale = true;
    connection_report(TROUBLE_MODULES_LOST);
}

static bool send(enum wire_kind kind, const void *record, size_t size)
{
    void *room = ring_writer_reserve(&writer, size, WAIT_WHEN_FULL);
    if (!room) {
        miss_change();
        return false;
    }
    machine_copy(room, record, size);
    ring_writer_commit(&writer, kind, size);
    return true;
}

static void send_all(void)
{
    static uint64_t last_owner; /* in a forked child, its parent */
    struct wire_image image = {.parent = last_owner};
    last_owner = connection_owner();
    bool sent = send(WIRE_IMAGE, &image, sizeof image);
    for (size_t i = 0, offset = 0; sent && i < known_count; offset += known[i++].size)
        sent = send(WIRE_MODULE_LOAD, descriptions + offset, known[i].size);
    stale = !sent;
}

/* Writes at most PATH_MAX bytes, and returns a path that reaches the file from here. */
static const char *write_path(const struct link_map *map, char *path)
{
    const char *name = map->l_name;
    if (vdso_address && map->l_addr == vdso_address) {
        machine_copy(path, "[vdso]", sizeof "[vdso]");
        return path;
    }
    if (map == first_module_list()->base.r_map && !started_by_loader) {
        long length = SYSTEM_CALL(readlinkat, AT_FDCWD, "/proc/self/exe", path, PATH_MAX - 1);
        path[length > 0 ? length : 0] = '\0';
        return "/proc/self/exe";
    }
    if (!*name)
        name = (const char *)getauxval(AT_EXECFN);
    /*
     * Resolve such a link here. In the recorder, it would name one of the recorder's descriptors.
     */
    if (strncmp(name, "/proc/", strlen("/proc/")) == 0 ||
        strncmp(name, "/dev/fd/", strlen("/dev/fd/")) == 0) {
        long length = SYSTEM_CALL(readlinkat, AT_FDCWD, name, path, PATH_MAX - 1);
        if (length > 0) {
            path[length] = '\0';
            return name;
        }
    }
    long start = 0;
    if (*name != '/' && (start = SYSTEM_CALL(getcwd, path, PATH_MAX / 2)) > 0)
        path[start - 1] = '/';
    start = start > 0 ? start : 0;
    size_t length = strnlen(name, (size_t)(PATH_MAX - 1 - start));
    machine_copy(path + start, name, length);
    path[(size_t)start + length] = '\0';
    return name;
}

/* No module needs as much as FIRST_SPACE, so doubling once is enough. */
static bool make_room(void *memory, size_t *space, size_t needed)
{
    size_t larger = *space ? 2 * *space : FIRST_SPACE;
    if (needed > *space && machine_grow_private(memory, *space, larger))
        *space = larger;
    return needed <= *space;
}

static void add(const struct link_map *map)
{
    if (known_count == MAX_MODULES ||
        !make_room(&known, &known_space, (known_count + 1) * sizeof *known) ||
        !make_room(&descriptions, &descriptions_space,
                   descriptions_size + sizeof(struct wire_module) + PATH_MAX)) {
        connection_report(TROUBLE_MODULES_LOST);
        return;
    }
    struct wire_module *module = (struct wire_module *)(descriptions + descriptions_size);
    struct stat status = {0};
    SYSTEM_CALL(newfstatat, AT_FDCWD, write_path(map, module->path), &status);
    module->bias = map->l_addr;
    module->inode = status.st_ino;
    module->modified_ns = status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec;
    uint32_t size = wire_aligned(sizeof *module + strlen(module->path) + 1);
    known[known_count++] =
        (struct known_module){.map = map, .bias = map->l_addr, .size = size, .is_loaded = true};
    descriptions_size += size;
    if (stale || !send(WIRE_MODULE_LOAD, module, size))
        return;
    /* A file with no name, such as a memfd, can be opened only until the program closes it. */
    if (status.st_ino && !status.st_nlink)
        ring_writer_await_empty(&writer, WAIT_WHEN_FULL);
}

/* The list keeps its order, so the search starts after the last match and is usually one step. */
static void note_loaded(const struct link_map *map, size_t *hint)
{
    for (size_t step = 0; step < known_count; step++) {
        size_t index = (*hint + step) % known_count;
        if (known[index].map == map && known[index].bias == map->l_addr) {
            known[index].is_loaded = true;
            *hint = index + 1;
            return;
        }
    }
    add(map);
}

/* ld.so is listed in every dlmopen namespace, and stays loaded when one of them goes away. */
static bool is_loaded_at(uint64_t bias)
{
    for (size_t i = 0; i < known_count; i++)
        if (known[i].is_loaded && known[i].bias == bias)
            return true;
    return false;
}

static void forget_unloaded(void)
{
    size_t kept = 0;
    descriptions_size = 0;
    for (size_t i = 0, offset = 0; i < known_count; i++) {
        struct known_module module = known[i];
        if (module.is_loaded) {
            if (offset != descriptions_size)
                machine_copy(descriptions + descriptions_size, descriptions + offset, module.size);
            descriptions_size += module.size;
            known[kept++] = module;
        } else if (!stale && !is_loaded_at(module.bias)) {
            send(WIRE_MODULE_UNLOAD, &(struct wire_module){.bias = module.bias},
                 sizeof(struct wire_module));
        }
        if (!module.is_loaded)
            calls_forget_module(&module.hooks);
        offset += module.size;
    }
    known_count = kept;
}

static void hook_new_modules(void)
{
    for (size_t i = 0, offset = 0; i < known_count; offset += known[i++].size)
        if (!known[i].hooks.was_planned)
            calls_hook_module(&writer, (const struct wire_module *)(descriptions + offset),
                              known[i].size, &known[i].hooks);
}

static void update(void)
{
    if (!connection_session())
        return;
    updating = true;
    for (size_t i = 0; i < known_count; i++)
        known[i].is_loaded = false;
    size_t hint = 0;
    bool is_consistent = true;
    for (const struct module_list *list = first_module_list(); list;
         list = next_module_list(list)) {
        is_consistent &= list->base.r_state == RT_CONSISTENT;
        for (const struct link_map *map = list->base.r_map; map; map = map->l_next)
            note_loaded(map, &hint);
    }
    forget_unloaded();
    if (stale)
        send_all();
    if (hooks_modules && is_consistent)
        hook_new_modules();
    updating = false;
}

static void on_loader_change(void)
{
    update();
    if (heap_redirect_update && connection_session())
        heap_redirect_update();
}

void loader_watch_start(void)
{
    int saved_errno = errno;
    vdso_address = getauxval(AT_SYSINFO_EHDR);
    started_by_loader = getauxval(AT_BASE) == 0;
    errno = saved_errno;
    stale = true;
    update();
#ifdef __GLIBC__
    if (!machine_redirect_empty_function((void *)_r_debug.r_brk, on_loader_change))
        connection_report(TROUBLE_LOADER_UNWATCHED);
#endif
}

#ifndef __GLIBC__
/*
 * musl's function for debuggers is too short for a jump, but its dlopen does not care who calls it.
 * The library's constructors have run by the end, and may have started threads in it. So it is too
 * late to patch.
 */
EXPORTED void *dlopen(const char *path, int flags)
{
    void *handle = ((__typeof__(dlopen) *)dlsym(RTLD_NEXT, "dlopen"))(path, flags);
    if (!handle || !connection_session())
        return handle;
    /* It holds its owner's process id, so that a forked child does not wait for its parent's. */
    static _Atomic long lock;
    for (long pid = SYSTEM_CALL(getpid); atomic_exchange(&lock, pid) == pid;)
        SYSTEM_CALL(sched_yield);
    size_t count = known_count;
    bool wants_hooks = hooks_modules;
    hooks_modules = false;
    on_loader_change();
    hooks_modules = wants_hooks;
    if (wants_hooks && known_count > count)
        connection_report(TROUBLE_NOT_HOOKED);
    lock = 0;
    return handle;
}
#endif

void loader_watch_hook_modules(void)
{
    hooks_modules = true;
    hook_new_modules();
    plan_report_ready(&writer);
}

void loader_watch_hook_allocator(void)
{
    if (known_count)
        plan_install(&writer, (const struct wire_module *)descriptions, known->size, &known->hooks,
                     (uint64_t[FIXUP_KINDS]){[FIXUP_HEAP_STUBS] = (uintptr_t)heap_stubs});
}

void loader_watch_resume_in_child(void)
{
    if (!updating) {
        send_all();
        return;
    }
    /* Another thread was half-way through when this one forked. */
    known_count = known_space = descriptions_size = descriptions_space = 0;
    writer = (struct ring_writer){0};
    stale = true;
    update();
}

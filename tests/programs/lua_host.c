/*
 * Usage: lua_host SCRIPT
 * Lua hashes addresses and the time. To make the same calls on every run, link this with
 * liblua5.4.a, -no-pie and -Wl,--wrap=luaS_hash.
 */
#include <lua5.4/lauxlib.h>
#include <lua5.4/lualib.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

/* The only call of luaS_hash from outside its own file makes the seed. */
unsigned fixed_seed(void) __asm__("__wrap_luaS_hash");
unsigned fixed_seed(void)
{
    return 1;
}

static void *allocate_at_fixed_addresses(void *unused, void *old, size_t old_size, size_t size)
{
    static max_align_t arena[1 << 20];
    static size_t used;
    (void)unused;
    size_t units = (size + sizeof(*arena) - 1) / sizeof(*arena);
    if (size == 0 || units > sizeof(arena) / sizeof(*arena) - used)
        return NULL;
    void *block = &arena[used];
    used += units;
    return old ? memcpy(block, old, old_size < size ? old_size : size) : block;
}

int main(int argc, char **argv)
{
    lua_State *lua = argc == 2 ? lua_newstate(allocate_at_fixed_addresses, NULL) : NULL;
    if (!lua)
        return 2;
    luaL_openlibs(lua);
    int failed = luaL_loadbuffer(lua, argv[1], strlen(argv[1]), "=script") != LUA_OK ||
                 lua_pcall(lua, 0, 0, 0) != LUA_OK;
    if (failed)
        printf("error: %s\n", lua_tostring(lua, -1));
    lua_close(lua);
    return failed;
}

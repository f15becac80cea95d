/*
 * The gate is what LD_PRELOAD names. It lets the real library into a process only if it can work
 * there.
 *
 * Every descendant of the command inherits LD_PRELOAD, however it is started, and a dynamic loader
 * that cannot link a preloaded library ends the process. So the gate is a library that any loader
 * can link: it needs no other, its few imports are weak, and it interposes nothing. The loader
 * itself then makes the choice, before any code runs:
 *
 *   LD_PRELOAD=.../gate/$PLATFORM/libdwell-gate.so
 *       |
 *       |- 32-bit glibc: $PLATFORM is i686, and the gate in that folder names no library.
 *       |- musl: takes "$PLATFORM" literally, which is a link to the 64-bit folder; ignores
 * DT_AUXILIARY.
 *       '- 64-bit glibc: the gate names the real library as DT_AUXILIARY, a dependency that is
 *           |            searched before the gate, and skipped in silence if it cannot be mapped.
 *           |- before 2.35: cannot map it. The build gives one of its segments a p_align below
 *           |               the page size, which glibc refused until that release (bug 28688).
 *           '- from 2.35 on: loads it, as if LD_PRELOAD had named it.
 *
 * The portable build leaves p_align alone, as its library needs no more than glibc 2.17, and has
 * the real libraries for musl in the folder "$PLATFORM".
 *
 * A process that is refused has none of dwell's wrappers in it, so there is nothing to forward.
 * All that the gate does there is to tell the recorder, which warns.
 */
#include "runtime/gate/gate_report.h"

#define WEAK_IMPORT __attribute__((weak, visibility("default")))

extern WEAK_IMPORT const char real_library __asm__("dwell_event_hooks_v1");
extern WEAK_IMPORT const char musl_loader __asm__("_dl_debug_addr");
extern WEAK_IMPORT char **environ;
extern WEAK_IMPORT char *program_invocation_name;
WEAK_IMPORT const char *gnu_get_libc_version(void);

/* AddressSanitizer refuses to start after another library, unless it is told that this is fine. */
__attribute__((visibility("default"))) const char *
default_sanitizer_options(void) __asm__("__asan_default_options");
const char *default_sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}

/* A compiler may call this to zero a struct, and the process may have no libc to provide it. */
__attribute__((visibility("hidden"))) void *memset(void *start, int byte, size_t size);
void *memset(void *start, int byte, size_t size)
{
    for (volatile char *at = start; size; size--)
        *at++ = (char)byte;
    return start;
}

/* Only glibc passes these arguments. Its own variables may not be set yet, while musl's are. */
__attribute__((constructor)) static void on_load(int count, char **arguments, char **environment)
{
    if (&real_library)
        return;
    if (gnu_get_libc_version && !&musl_loader)
        gate_report(environment, (struct refusal){
                                     .cause = sizeof(void *) == 4 ? REFUSAL_32_BIT : REFUSAL_GLIBC,
                                     .glibc_version = gnu_get_libc_version(),
                                     .invoked_as = count ? arguments[0] : NULL,
                                 });
    else if (&environ)
        gate_report(environ,
                    (struct refusal){
                        .cause = &musl_loader ? REFUSAL_MUSL : REFUSAL_OTHER_LIBC,
                        .invoked_as = &program_invocation_name ? program_invocation_name : NULL,
                    });
}

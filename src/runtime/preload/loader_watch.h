/*
 * Tells the recorder which modules are loaded where, before any of their code runs. It hooks
 * r_debug.r_brk, the empty function that the dynamic loader calls for debuggers. A wrapper of
 * dlopen would instead change the caller that dlopen sees, and so break $ORIGIN.
 */
#pragma once

#include <stdbool.h>

void loader_watch_start(void);
/* From now on, every module has its functions hooked before it runs. */
void loader_watch_hook_modules(void);
/* Without calls: hooks only an allocator that is linked into the program. */
void loader_watch_hook_allocator(void);
void loader_watch_resume_in_child(void);

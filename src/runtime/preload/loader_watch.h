/*
 * Tells the recorder which modules are loaded where, before any of their code runs. It listens
 * where debuggers do, on the loader's own notification, so dlopen is not wrapped and $ORIGIN works.
 */
#pragma once

#include <stdbool.h>

void loader_watch_start(void);
/* From now on, every module has its functions hooked before it runs. */
void loader_watch_hook_modules(void);
void loader_watch_resume_in_child(void);

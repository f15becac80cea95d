/* Starts and stops the samplers in each of the program's threads. */
#pragma once

/* Where the kernel left the count of arguments, then the arguments and the environment. */
extern void *main_stack_end __asm__("__libc_stack_end");

void threads_adopt_main(void);
/* For a thread that libc itself started, which no stand-in has seen. */
void threads_watch_for_exit(void);

/* Stand-ins for the exec family, which keep the gate from a program that could not read it. */
#pragma once

void exec_hooks_find_originals(void);

/* Wrappers of the exec family. They drop the gate from LD_PRELOAD if it could not be read. */
#pragma once

void exec_hooks_find_originals(void);

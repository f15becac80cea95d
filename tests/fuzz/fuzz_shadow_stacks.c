/* The texts that tell of hardware shadow stacks. */
#include "capture/inject/shadow_stacks.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = copy_prefix((const char *)data, size);
    shadow_stacks_are_on(text);
    shadow_stacks_are_asked_for(text, text);
    return 0;
}

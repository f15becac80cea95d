/* The lines of /proc that tell of a blocked thread's system call, and of its socket. */
#include "capture/waits/socket_lookup.h"
#include "capture/waits/thread_probe.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = copy_prefix((const char *)data, size);
    struct blocked_place place;
    if (blocked_place_parse(text, &place))
        REQUIRE(place.call >= NO_SYSTEM_CALL);
    uint64_t inode;
    AUTO_FREE char *name = socket_line_name((struct text){(const char *)data, size}, &inode);
    REQUIRE(!name || strchr(name, ':'));
    return 0;
}

/* What a program, or any local user, sends to the socket for refusals. */
#include "capture/session/refusals.h"
#include "fuzz.h"
#include "wire/gate.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *program = NULL;
    AUTO_FREE char *cause = NULL;
    if (!refusal_parse(data, size, "s", &program, &cause))
        return 0;
    REQUIRE(strlen(program) < size && *cause);
    REQUIRE(memcmp(data + offsetof(struct refusal_packet, session), "s", 2) == 0);
    return 0;
}

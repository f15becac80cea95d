/* The text formats, and gperftools' binary CPU profiles, through the reports. */
#include "fuzz.h"
#include "profile/formats/formats.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text bytes = {(const char *)data, size};
    if (cpu_binary_recognises(bytes) || !memchr(data, 0, LESSER(size, 64)))
        run_some_report(size, bytes);
    return 0;
}

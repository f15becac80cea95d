/* profile.proto, plain or gzipped, through the reports. */
#include "base/gzip.h"
#include "fuzz.h"
#include "profile/formats/proto.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text bytes = {(const char *)data, size};
    if (gzip_starts(bytes) || proto_outline(bytes).is_proto)
        run_some_report(size, bytes);
    return 0;
}

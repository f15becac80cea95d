/* Takes libFuzzer's place in the tests: runs a target on each file that is named. */
#include "base/file.h"
#include "fuzz.h"

int main(int count, char **arguments)
{
    REQUIRE(count > 1);
    for (int i = 1; i < count; i++) {
        AUTO_BUFFER struct buffer input = {0};
        fprintf(stderr, "%s\n", arguments[i]);
        REQUIRE(read_file(arguments[i], SIZE_MAX, &input));
        /* In a block of its own size, so that ASan sees a read past its end. */
        AUTO_FREE uint8_t *exact = memcpy(must_malloc(input.count), input.items, input.count);
        LLVMFuzzerTestOneInput(exact, input.count);
    }
    return 0;
}

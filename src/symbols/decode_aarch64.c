#include "symbols/decode_aarch64.h"

#include <pthread.h>

#include "base/memory.h"

bool a64_decode(uint32_t word, uint64_t address, struct a64_decoded *decoded)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static csh decoder;
    pthread_mutex_lock(&lock);
    if (!decoder && (cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &decoder) != CS_ERR_OK ||
                     cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON) != CS_ERR_OK))
        memory_exhausted();
    const uint8_t *bytes = (const uint8_t *)&word;
    size_t size = sizeof word;
    decoded->instruction.detail = &decoded->detail;
    bool is_known = cs_disasm_iter(decoder, &bytes, &size, &address, &decoded->instruction);
    pthread_mutex_unlock(&lock);
    return is_known;
}

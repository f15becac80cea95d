/* Allocates in code that libraries call back, and through the standard containers. */
#include <ffi.h>
#include <functional>
#include <new>
#include <pthread.h>
#include <string>
#include <vector>

#include "burn.h"

DISTINCT static int comparator(const void *, const void *)
{
    return used(malloc(1001)) == nullptr;
}

DISTINCT static void once_routine()
{
    used(malloc(1002));
}

DISTINCT static void new_handler()
{
    used(malloc(1003));
    std::set_new_handler(nullptr);
}

DISTINCT static void closure_body(ffi_cif *, void *, void **, void *)
{
    used(malloc(1004));
}

DISTINCT static void fills_containers()
{
    std::vector<char> bytes(1005);
    std::string text(1005, 'x');
    used(bytes.data());
    used(text.data());
}

DISTINCT static void call_closure()
{
    ffi_cif signature;
    void *code;
    auto *closure = static_cast<ffi_closure *>(ffi_closure_alloc(sizeof(ffi_closure), &code));
    CHECK(ffi_prep_cif(&signature, FFI_DEFAULT_ABI, 0, &ffi_type_void, nullptr) == FFI_OK);
    CHECK(ffi_prep_closure_loc(closure, &signature, closure_body, nullptr, code) == FFI_OK);
    reinterpret_cast<void (*)()>(code)();
    NO_TAIL_CALL();
}

extern "C" void run(int)
{
    int pair[] = {2, 1};
    qsort(pair, 2, sizeof *pair, comparator);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, once_routine);
    std::set_new_handler(new_handler);
    try {
        used(operator new (size_t{1} << 60));
        CHECK(false);
    } catch (const std::bad_alloc &) {
    }
    call_closure();
    std::function<void()> indirect = fills_containers;
    indirect();
}

int main()
{
    run(0);
}

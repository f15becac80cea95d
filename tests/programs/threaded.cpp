// Scopes in templates, lambdas and std::thread, and one that an exception leaves.
#include <dwell.h>

#include <stdexcept>
#include <thread>

template <int code> static void fail()
{
    DWELL_SCOPE("thrower");
    throw std::runtime_error(code ? "on purpose" : "");
}

int main()
{
    std::thread([] { DWELL_SCOPE("lambda"); }).join();
    try {
        fail<1>();
    } catch (const std::exception &error) {
        dwell_instant(error.what());
    }
}

/* Threads that do nothing but throw and catch. */
#include <stdexcept>
#include <thread>
#include <vector>

#include "burn.h"

DISTINCT static void thrower(int depth)
{
    if (depth == 0)
        throw std::runtime_error("thrown");
    thrower(depth - 1);
    NO_TAIL_CALL();
}

DISTINCT static void catch_loop()
{
    for (long until = thread_cpu_ms() + 250; thread_cpu_ms() < until;) {
        for (int i = 0; i < 50; i++) {
            try {
                thrower(5);
                CHECK(false);
            } catch (const std::runtime_error &) {
            }
        }
    }
}

int main()
{
    std::vector<std::thread> threads(4);
    for (auto &thread : threads)
        thread = std::thread(catch_loop);
    for (auto &thread : threads)
        thread.join();
}

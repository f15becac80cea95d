/* Four threads that fill and drop maps of strings and vectors, for about a second. */
#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <vector>

static void churn(size_t *checksum)
{
    for (int round = 0; round < 1200; round++) {
        std::map<std::string, std::vector<int>> index;
        for (int i = 0; i < 1000; i++)
            index["a key that is too long to be inline " + std::to_string(i * 7919 % 601)]
                .push_back(i);
        *checksum += index.size();
    }
}

int main()
{
    std::vector<size_t> checksums(4);
    std::vector<std::thread> threads;
    threads.reserve(checksums.size());
    for (size_t &checksum : checksums)
        threads.emplace_back(churn, &checksum);
    for (std::thread &thread : threads)
        thread.join();
    std::printf("%zu\n", checksums[0]);
}

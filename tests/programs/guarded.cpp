// C++'s locks, held by the main thread.
#include <chrono>
#include <mutex>
#include <shared_mutex>
#include <thread>

namespace shop
{
std::mutex till;
std::shared_mutex prices;

__attribute__((noinline)) void pay()
{
    const std::lock_guard<std::mutex> guard(till);
}

__attribute__((noinline)) void quote()
{
    const std::shared_lock<std::shared_mutex> guard(prices);
}
} // namespace shop

int main()
{
    shop::till.lock();
    shop::prices.lock();
    std::thread payer(shop::pay);
    std::thread quoter(shop::quote);
    std::this_thread::sleep_for(std::chrono::milliseconds(400));
    shop::till.unlock();
    shop::prices.unlock();
    payer.join();
    quoter.join();
}

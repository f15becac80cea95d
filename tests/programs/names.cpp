/* A template in a namespace, into which a helper is inlined. */
#include "burn.h"

namespace geometry
{

inline __attribute__((always_inline)) void inlined_helper(long milliseconds)
{
    BURN(milliseconds); /* the hot line */
}

template <typename Number> struct Solver {
    DISTINCT void solve(Number milliseconds)
    {
        inlined_helper(milliseconds); /* the call */
    }
};

} // namespace geometry

int main()
{
    geometry::Solver<long>().solve(300);
}

// Virtual calls, a closure and a destructor, with a span among them.
#include <dwell.h>

#include <functional>

#include "burn.h"

namespace shapes
{

static volatile int destroyed;

struct Shape {
    virtual int sides(int scale) const = 0;
};

struct Square : Shape {
    KEPT int sides(int scale) const override
    {
        return 4 * scale;
    }
    KEPT ~Square()
    {
        destroyed = destroyed + 1;
    }
};

KEPT int measure(const Shape &shape, const std::function<int(int)> &adjust)
{
    DWELL_SCOPE("measuring");
    return adjust(shape.sides(2));
}

KEPT int run()
{
    Square square;
    return measure(square, [](int sides) { return sides - 8; });
}

} // namespace shapes

int main()
{
    return shapes::run();
}

// Functions whose names mean something else as regular expressions.
#include "burn.h"

class Grid
{
    int cell = 0;

  public:
    KEPT int operator()(int x)
    {
        return cell += x;
    }
    KEPT int operator[](int x)
    {
        return cell -= x;
    }
    KEPT int operator+(int x)
    {
        return cell + x;
    }
    KEPT int operator|(int x)
    {
        return cell | x;
    }
};

int main()
{
    Grid grid;
    grid(1);
    grid[1];
    return (grid + 0) + (grid | 0);
}

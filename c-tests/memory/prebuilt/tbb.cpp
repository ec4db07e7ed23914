// TBB hands tasks over partly in its headers and partly in its library.
#include <cassert>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

static int cells[8];

int main() {
    tbb::task_arena(3).execute([] {
        tbb::parallel_for(0, 8, [](int i) { cells[i] = i; });
#ifdef FIXED
        tbb::parallel_for(0, 8, [](int i) { cells[7 - i] += i; });
#else
        tbb::parallel_for(0, 8, [](int i) { cells[0] += i; });
#endif
    });
#ifdef FIXED
    for (int cell : cells) assert(cell == 7);
#endif
}

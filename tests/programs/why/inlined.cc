// Crashes in the standard library's code, inlined into an inlined function.
#include <atomic>

namespace solver {

[[gnu::always_inline]] inline void count(std::atomic<int>* counter) {
  ++*counter;  // @inlined
}

}  // namespace solver

std::atomic<int>* volatile nowhere;

int main() { solver::count(nowhere); }

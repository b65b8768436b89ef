#include <cassert>
#include <cstdio>
#include <vector>

float total(const std::vector<float>& values);

int main() {
  std::vector<float> values(4, 0.5f);
  std::fprintf(stderr, "checking %zu values\n", values.size());
  assert(total(values) == 2);
}

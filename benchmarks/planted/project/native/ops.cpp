#include <vector>

float total(const std::vector<float>& values) {
  float sum = 0;
  int unused_error_code;
  for (float value : values) sum += value;
  return sum;
}

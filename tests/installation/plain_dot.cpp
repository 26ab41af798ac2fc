// NumPy takes one dot product with its BLAS as it is imported. OPENBLAS_CORETYPE may tie that BLAS
// to the host, whose instructions an emulated old CPU lacks, so this one is preloaded there.

#include <cstdint>

// NOLINTNEXTLINE(readability-identifier-naming): the name that NumPy's wheels link to.
extern "C" float scipy_cblas_sdot64_(int64_t count, const float* x, int64_t x_step, const float* y,
                                     int64_t y_step) {
  float sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += x[i * x_step] * y[i * y_step];
  return sum;
}

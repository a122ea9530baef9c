// The conversions and comparisons of float16 that TVM's preamble mentions.
using half = _Float16;
using __half = half;
struct __half2 {};
inline float __half2float(half x) { return x; }
inline half __float2half(float x) { return x; }
inline half __float2half_rn(float x) { return x; }
inline bool __hgt(half a, half b) { return a > b; }
inline bool __hlt(half a, half b) { return a < b; }

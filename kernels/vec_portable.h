/* kernels/vec_portable.h: the part of vec.h in plain C, which compilers map to what vectors they
 * have. */
#pragma once

VEC_INLINE vf32 vf32_load_first(const float *from, size_t n)
{
    if (n == VEC_LANES)
        return vf32_load(from);
    vf32 x = {0};
    memcpy(&x, from, n * sizeof(float));
    return x;
}

VEC_INLINE void vf32_store_first(float *to, size_t n, vf32 x)
{
    if (n == VEC_LANES)
        vf32_store(to, x);
    else
        memcpy(to, &x, n * sizeof(float));
}

VEC_INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c)
{
    return a * b + c;
}

VEC_INLINE vf32 vf32_min(vf32 a, vf32 b)
{
    return vf32_select(a < b, a, b);
}

VEC_INLINE vf32 vf32_max(vf32 a, vf32 b)
{
    return vf32_select(a > b, a, b);
}

VEC_INLINE vf32 vf32_round(vf32 x)
{
    return (vf32){rintf(x[0]), rintf(x[1]), rintf(x[2]), rintf(x[3])};
}

VEC_INLINE vf32 vf32_sqrt(vf32 x)
{
    return (vf32){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

VEC_INLINE vi32 vi32_load_u8(const uint8_t *from)
{
    return (vi32){from[0], from[1], from[2], from[3]};
}

VEC_INLINE void vi32_store_u8(uint8_t *to, vi32 x)
{
    for (int lane = 0; lane < VEC_LANES; lane++)
        to[lane] = (uint8_t)x[lane];
}

VEC_INLINE vi32 vi32_dot_i16(vi32 sum, vi32 a, vi32 b)
{
    vi32 low = ((vi32)((vu32)a << 16) >> 16) * ((vi32)((vu32)b << 16) >> 16);
    return (vi32)((vu32)sum + (vu32)low + (vu32)((a >> 16) * (b >> 16)));
}

VEC_INLINE vi32 vi32_clamp(vi32 x, int32_t lowest, int32_t highest)
{
    return vi32_select(x < lowest, vi32_splat(lowest),
                       vi32_select(x > highest, vi32_splat(highest), x));
}

VEC_INLINE vu64 vu64_mul_even(vi32 a, vi32 b)
{
    return (vu64){(uint64_t)((int64_t)a[0] * b[0]), (uint64_t)((int64_t)a[2] * b[2])};
}

VEC_INLINE vi32 vi32_high_halves(vu64 even, vu64 odd)
{
    return (vi32)(even >> 32 | odd >> 32 << 32);
}

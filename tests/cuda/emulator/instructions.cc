/* Warp-wide instructions and asynchronous copies, as the PTX manual lays them out. */
#include "tests/cuda/emulator/instructions.h"

#include <algorithm>

#include "tests/cuda/emulator/grid.h"
#include "tests/cuda/emulator/runtime.h"

using namespace emulator;

namespace
{

constexpr unsigned WHOLE_WARP = ~0U;
constexpr uint32_t TF32_BITS = 0xffffe000;

void set_operands(std::initializer_list<uint32_t> operands)
{
    std::copy(operands.begin(), operands.end(), current_thread->operands);
}

void require_sm80()
{
    require(device_arch >= 800, "this instruction needs sm_80");
}

/* Static shared memory is the program's own data, whose bounds are left to ASan. */
void check_shared_chunk(const void *chunk)
{
    require((uintptr_t)chunk % 16 == 0, "a shared address is not a multiple of 16");
    size_t offset = (uintptr_t)chunk - (uintptr_t)dynamic_shared;
    if (offset < dynamic_shared_bytes)
        require(offset + 16 <= dynamic_shared_bytes, "an access runs past shared memory");
    else
        require(is_static_data(chunk), "an address is not in shared memory");
}

/* Reading a lane that takes no part is undefined, so it gives NaN. */
void exchange(Thread *lanes, unsigned mask)
{
    for (int lane = 0; lane < 32; lane++) {
        if (!(mask >> lane & 1))
            continue;
        uint32_t source = lanes[lane].operands[2];
        if (source < 32 && mask >> source & 1)
            memcpy(lanes[lane].result, lanes[source].operands, sizeof(uint64_t));
        else
            memset(lanes[lane].result, POISON, sizeof(uint64_t));
    }
}

void count_votes(Thread *lanes, unsigned mask)
{
    unsigned votes = 0;
    for (int lane = 0; lane < 32; lane++)
        if (mask >> lane & 1)
            votes |= lanes[lane].operands[0] << lane;
    for (int lane = 0; lane < 32; lane++)
        if (mask >> lane & 1)
            *(unsigned *)lanes[lane].result = votes;
}

template <bool TRANSPOSED> void load_matrices(Thread *lanes, unsigned mask)
{
    require(mask == WHOLE_WARP, "ldmatrix needs a whole warp");
    for (int matrix = 0; matrix < 4; matrix++) {
        uint16_t rows[8][8];
        int uses[8] = {};
        for (int row = 0; row < 8; row++) {
            const void *address = lanes[8 * matrix + row].address;
            memcpy(rows[row], address, 16);
            uses[(uintptr_t)address / 16 % 8]++;
        }
        tally.bank_conflicts += *std::max_element(uses, uses + 8) - 1;
        for (int lane = 0; lane < 32; lane++) {
            int g = lane / 4, t = 2 * (lane % 4);
            uint32_t low = TRANSPOSED ? rows[t][g] : rows[g][t];
            uint32_t high = TRANSPOSED ? rows[t + 1][g] : rows[g][t + 1];
            ((uint32_t *)lanes[lane].result)[matrix] = low | high << 16;
        }
    }
}

const float *half_values()
{
    static float values[1 << 16];
    for (unsigned bits = 0; bits < std::size(values); bits++)
        values[bits] = __half2float(__half_raw{(uint16_t)bits});
    return values;
}

/* The operands are WORDS / 2 registers of A, then WORDS / 4 of B, each with PER_WORD elements.
 * Only this function's own arrays are indexed here, and it is most of an emulated model's time. */
template <int WORDS, int PER_WORD>
__attribute__((no_sanitize("address", "undefined"))) void multiply(Thread *lanes, unsigned mask)
{
    using Row = float __attribute__((vector_size(32)));
    constexpr int DEPTH = WORDS * PER_WORD;
    static const float *const halves = half_values();
    require(mask == WHOLE_WARP, "mma needs a whole warp");

    float a[16][DEPTH];
    Row b[DEPTH], product[16];
    for (int lane = 0; lane < 32; lane++) {
        int g = lane / 4, t = lane % 4;
        for (int part = 0; part < PER_WORD; part++) {
            float values[WORDS / 2 + WORDS / 4];
            for (int i = 0; i < WORDS / 2 + WORDS / 4; i++) {
                uint32_t word = lanes[lane].operands[i];
                values[i] = PER_WORD == 2 ? halves[word >> 16 * part & 0xffff]
                                          : __builtin_bit_cast(float, word &TF32_BITS);
            }
            for (int i = 0; i < WORDS / 2; i++)
                a[g + 8 * (i % 2)][(t + 4 * (i / 2)) * PER_WORD + part] = values[i];
            for (int i = 0; i < WORDS / 4; i++)
                b[(t + 4 * i) * PER_WORD + part][g] = values[WORDS / 2 + i];
        }
    }
    for (int row = 0; row < 16; row++) {
        Row sum = {};
        for (int k = 0; k < DEPTH; k++)
            sum += a[row][k] * b[k];
        product[row] = sum;
    }
    for (int lane = 0; lane < 32; lane++)
        for (int i = 0; i < 4; i++)
            ((float *)lanes[lane].result)[i] +=
                product[lane / 4 + 8 * (i / 2)][2 * (lane % 4) + i % 2];
}

/* A has HALVES * STEPS registers and B has STEPS, for HALVES * 8 rows and a depth of STEPS * 16. */
template <int HALVES, int STEPS>
__attribute__((no_sanitize("address", "undefined"))) void multiply_bytes(Thread *lanes,
                                                                         unsigned mask)
{
    require(mask == WHOLE_WARP, "mma needs a whole warp");
    int16_t a[8 * HALVES][16 * STEPS], b[8][16 * STEPS];
    for (int lane = 0; lane < 32; lane++) {
        int g = lane / 4, t = lane % 4;
        const auto *bytes = (const int8_t *)lanes[lane].operands;
        for (int part = 0; part < 4; part++) {
            for (int i = 0; i < HALVES * STEPS; i++)
                a[g + 8 * (i % HALVES)][4 * t + 16 * (i / HALVES) + part] = bytes[4 * i + part];
            for (int i = 0; i < STEPS; i++)
                b[g][4 * t + 16 * i + part] = bytes[4 * (HALVES * STEPS + i) + part];
        }
    }
    for (int lane = 0; lane < 32; lane++) {
        for (int i = 0; i < 2 * HALVES; i++) {
            int sum = 0;
            for (int k = 0; k < 16 * STEPS; k++)
                sum += a[lane / 4 + 8 * (i / 2)][k] * b[2 * (lane % 4) + i % 2][k];
            ((uint32_t *)lanes[lane].result)[i] += sum;
        }
    }
}

} // namespace

uint64_t emulator::read_lane(unsigned mask, uint64_t value, int lane, int line)
{
    set_operands({(uint32_t)value, (uint32_t)(value >> 32), (uint32_t)lane});
    meet_warp(exchange, mask, &value, line);
    return value;
}

unsigned emulator::ballot(unsigned mask, bool vote, int line)
{
    unsigned votes = 0;
    set_operands({vote});
    meet_warp(count_votes, mask, &votes, line);
    return votes;
}

void ptx_ldmatrix_x4(uint32_t (&words)[4], const void *row, int line)
{
    check_shared_chunk(row);
    current_thread->address = row;
    meet_warp(load_matrices<false>, WHOLE_WARP, words, line);
}

void ptx_ldmatrix_x4_trans(uint32_t (&words)[4], const void *row, int line)
{
    check_shared_chunk(row);
    current_thread->address = row;
    meet_warp(load_matrices<true>, WHOLE_WARP, words, line);
}

void ptx_mma_f16_k8(float (&sum)[4], uint32_t a0, uint32_t a1, uint32_t b0, int line)
{
    set_operands({a0, a1, b0});
    meet_warp(multiply<4, 2>, WHOLE_WARP, sum, line);
}

void ptx_mma_f16_k16(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1, int line)
{
    require_sm80();
    set_operands({a[0], a[1], a[2], a[3], b0, b1});
    meet_warp(multiply<8, 2>, WHOLE_WARP, sum, line);
}

void ptx_mma_tf32(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1, int line)
{
    require_sm80();
    set_operands({a[0], a[1], a[2], a[3], b0, b1});
    meet_warp(multiply<8, 1>, WHOLE_WARP, sum, line);
}

void ptx_mma_s8_k16(int32_t &sum0, int32_t &sum1, uint32_t a0, uint32_t b0, int line)
{
    int32_t sums[2] = {sum0, sum1};
    set_operands({a0, b0});
    meet_warp(multiply_bytes<1, 1>, WHOLE_WARP, sums, line);
    sum0 = sums[0];
    sum1 = sums[1];
}

void ptx_mma_s8_k32(int32_t (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1, int line)
{
    require_sm80();
    set_operands({a[0], a[1], a[2], a[3], b0, b1});
    meet_warp(multiply_bytes<2, 2>, WHOLE_WARP, sum, line);
}

uint32_t ptx_round_tf32(uint32_t bits)
{
    require_sm80();
    return (isfinite(__uint_as_float(bits)) ? bits + 0x1000 : bits) & TF32_BITS;
}

/* The target is poisoned now and filled at the wait, so a read too early or too late gives NaN. */
void ptx_cp_async16(void *to, const void *from, int source_bytes)
{
    require_sm80();
    check_shared_chunk(to);
    require((uintptr_t)from % 16 == 0 && (unsigned)source_bytes <= 16 &&
                device_holding(from, source_bytes) >= 0,
            "cp.async reads outside device memory, or misaligned");
    note_shared_write(to);
    memset(to, POISON, 16);
    current_thread->copies.push_back({to, from, source_bytes, current_thread->committed_groups});
}

void ptx_cp_commit()
{
    require_sm80();
    current_thread->committed_groups++;
}

void ptx_cp_wait(size_t groups_left)
{
    require_sm80();
    auto &copies = current_thread->copies;
    auto copy = copies.begin();
    for (; copy != copies.end() && copy->group + groups_left < current_thread->committed_groups;
         ++copy) {
        memset(copy->to, 0, 16);
        memcpy(copy->to, copy->from, copy->source_bytes);
    }
    copies.erase(copies.begin(), copy);
}

// Block messages and DPAS in software, after Khronos' cl_intel_subgroup_2d_block_io 1.1 and
// cl_intel_subgroup_matrix_multiply_accumulate 1.1. builtins.py adds a thin wrapper for each
// builtin that a kernel calls, and defines MONITOR and the names of the kinds and the rules.
// Nothing here is inlined, or linking would take time in proportion to the kernel's length.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define SHARED static __attribute__((noinline))
#define FIRST(value) sub_group_broadcast(value, 0)
#define LANE ((int)get_sub_group_local_id())

// These three mirror the records in monitor.py.
typedef struct { ulong start, end, writable; } Extent;
typedef struct {
    ulong base;
    int group[3], subgroup, kind, bytes, rows, columns, width, height, pitch, x, y, broken;
} Message;
typedef struct {
    ulong extents, extent_count, trace, trace_capacity;
    uint traced, broken;
    Message faults[RULES];  // the first message to break each rule
} Monitor;
#define monitor ((global Monitor*)MONITOR)

// The runtime's own get_group_id ignores the global offset. This one takes its place at link
// time, so that an offset picks any workgroup of an unchanged kernel.
size_t __attribute__((overloadable)) get_group_id(uint axis) {
    return get_global_id(axis) / get_local_size(axis);
}

// Whether the elements that a message touches lie in the buffer that holds its base.
static int misplaced(Message m) {
    long right = min((long)m.x + m.columns, (long)m.width / m.bytes);
    long bottom = min((long)m.y + m.rows, (long)m.height);
    if (right <= max(m.x, 0) || bottom <= max(m.y, 0)) return 0;
    ulong end = m.base + (bottom - 1) * m.pitch + right * m.bytes;
    global Extent* extents = (global Extent*)monitor->extents;
    for (ulong i = 0; i < monitor->extent_count; i++)
        if (extents[i].start <= m.base && end <= extents[i].end)
            return m.kind == WRITE && !extents[i].writable ? READ_ONLY : 0;
    return BOUNDS;
}

// Checks and records a message. One that breaks a rule moves no data.
SHARED bool admit(int kind, int bytes, int rows, int columns, ulong base, int width, int height,
                  int pitch, int x, int y) {
    Message m = {FIRST(base), {0, 0, 0}, 0, FIRST(kind), FIRST(bytes), FIRST(rows), FIRST(columns),
                 FIRST(width), FIRST(height), FIRST(pitch), FIRST(x), FIRST(y), 0};
    bool agrees = base == m.base & width == m.width & height == m.height & pitch == m.pitch
                & x == m.x & y == m.y;
    if (sub_group_reduce_add((int)agrees) != 16 || get_max_sub_group_size() != 16)
        m.broken = LANES;
    else
        m.broken = (m.base % 64 ? BASE : 0)
                 | (m.width < 64 || m.width > 1 << 24 || m.width % 4 ? WIDTH : 0)
                 | (m.height < 1 || m.height > 1 << 24 ? HEIGHT : 0)
                 | (m.pitch < m.width || m.pitch % 16 ? PITCH : 0)
                 | (m.bytes == 2 && m.x % 2 ? COLUMN : 0);
    if (!m.broken) m.broken = misplaced(m);
    if (!m.broken && !monitor->trace_capacity) return true;

    for (int axis = 0; axis < 3; axis++) m.group[axis] = get_group_id(axis);
    m.subgroup = get_sub_group_id();
    if (m.broken) {
        uint fresh = m.broken & ~atomic_or(&monitor->broken, m.broken);
        for (int rule = 0; rule < RULES; rule++)
            if (fresh >> rule & 1) monitor->faults[rule] = m;
    } else if (LANE == 0) {
        uint slot = atomic_inc(&monitor->traced);
        if (slot < monitor->trace_capacity) ((global Message*)monitor->trace)[slot] = m;
    }
    return !m.broken;
}

// After admit, all lanes agree; FIRST tells the vectorizer so.
#define SURFACE ulong base, int width, int height, int pitch, int x, int y
#define ADMIT(kind, T, columns)                                                        \
    if (!admit(kind, sizeof(T), rows, columns, base, width, height, pitch, x, y)) return; \
    base = FIRST(base), width = FIRST(width), height = FIRST(height), pitch = FIRST(pitch); \
    x = FIRST(x), y = FIRST(y), rows = FIRST(rows), blocks = FIRST(blocks)
#define INSIDE(T, r, c) ((uint)(y + (r)) < height & (uint)(x + (c)) < width / (uint)sizeof(T))
#define AT(T, r, c) ((global T*)(base + (long)(y + (r)) * pitch))[(long)x + (c)]
#define E(T, r, c) (INSIDE(T, r, c) ? AT(T, r, c) : (T)0)

// A transforming read of 16-bit data packs rows 2i and 2i + 1 in one uint: on a little-endian
// machine, those are the bytes that the plain read gives.
#define DEFINE_READ(T)                                                           \
    SHARED void read_##T(int kind, int rows, int blocks, SURFACE, private T* data) { \
        ADMIT(kind, T, 16 * blocks);                                             \
        for (int b = 0; b < blocks; b++)                                         \
            for (int r = 0; r < rows; r++) data[b * rows + r] = E(T, r, 16 * b + LANE); \
    }
#define DEFINE_WRITE(T)                                                           \
    SHARED void write_##T(int kind, int rows, int blocks, SURFACE, private T* data) { \
        ADMIT(kind, T, 16);                                                       \
        for (int r = 0; r < rows; r++)                                            \
            if (INSIDE(T, r, LANE)) AT(T, r, LANE) = data[r];                     \
    }
DEFINE_READ(ushort)
DEFINE_READ(uint)
DEFINE_WRITE(ushort)
DEFINE_WRITE(uint)

SHARED void transpose_uint(int kind, int rows, int blocks, SURFACE, private uint* data) {
    ADMIT(kind, uint, 8);
    for (int c = 0; c < 8; c++) data[c] = E(uint, LANE, c);
}

#define f16_value(bits) ((float)as_half((ushort)(bits)))
#define bf16_value(bits) as_float((uint)(bits) << 16)

// Lane l holds column l of each of A, B and C. Fewer than 8 rows are padded by the wrapper.
#define DEFINE_MAD(type)                                                        \
    SHARED float8 mad_##type(short8 a, int8 b, float8 sum) {                    \
        float rows[8], sums[8];                                                 \
        _Pragma("unroll") for (int m = 0; m < 8; m++) {                         \
            rows[m] = type##_value(a[m]);                                       \
            sums[m] = sum[m];                                                   \
        }                                                                       \
        _Pragma("unroll") for (int k = 0; k < 16; k++) {                        \
            float factor = type##_value((uint)b[k / 2] >> k % 2 * 16);          \
            _Pragma("unroll") for (int m = 0; m < 8; m++)                       \
                sums[m] += sub_group_broadcast(rows[m], k) * factor;            \
        }                                                                       \
        return vload8(0, sums);                                                 \
    }
DEFINE_MAD(f16)
DEFINE_MAD(bf16)

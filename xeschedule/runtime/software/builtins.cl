// Block messages and DPAS in software, after Khronos' cl_intel_subgroup_2d_block_io 1.1 and
// cl_intel_subgroup_matrix_multiply_accumulate 1.1. builtins.py adds a thin wrapper for each
// builtin that a kernel calls, and defines MONITOR and the names of the kinds and the rules.
// Nothing here is inlined, or linking would take time in proportion to the kernel's length.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define SHARED static __attribute__((noinline))
#define ROLLED _Pragma("nounroll")
#define UNROLLED _Pragma("unroll")
#define SURFACE ulong base, int width, int height, int pitch, int x, int y
#define FIRST(value) sub_group_broadcast(value, 0)
#define LANE ((int)get_sub_group_local_id())

// These three mirror the records in monitor.py.
typedef struct { ulong start, end, writable; } Extent;
typedef struct {
    ulong base;
    int group[3], subgroup, kind, bytes, rows, columns, width, height, pitch, x, y, broken;
} Message;
typedef struct {
    ulong extents, extent_count, trace, capacity;
    uint traced, broken;
    Message fault;  // the first message to break a rule
} Monitor;
#define monitor ((global Monitor*)MONITOR)

// The runtime's own get_group_id ignores the global offset. This one takes its place at link
// time, so that an offset picks any workgroup of an unchanged kernel.
size_t __attribute__((overloadable)) get_group_id(uint axis) {
    return get_global_id(axis) / get_local_size(axis);
}

// The rules that a message breaks. It is within bounds if the elements that it touches lie in
// the buffer that holds its base.
static int broken_rules(int kind, int bytes, int rows, int columns, SURFACE) {
    int broken = (base % 64 ? BASE : 0)
               | (width < 64 | width > 1 << 24 | width & 3 ? WIDTH : 0)
               | (height < 1 | height > 1 << 24 ? HEIGHT : 0)
               | (pitch < width | pitch & 15 ? PITCH : 0)
               | (bytes == 2 & x & 1 ? COLUMN : 0);
    long left = (long)x * bytes, right = left + columns * bytes, bottom = (long)y + rows;
    right = right < width ? right : width;
    bottom = bottom < height ? bottom : height;
    if (broken || right <= 0 || right <= left || bottom <= 0 || bottom <= y) return broken;
    ulong end = base + (bottom - 1) * pitch + right;
    global Extent* extents = (global Extent*)monitor->extents;
    broken = BOUNDS;
    ROLLED for (ulong i = 0; i < monitor->extent_count; i++)
        if (extents[i].start <= base && end <= extents[i].end)
            broken = kind == WRITE && !extents[i].writable ? READ_ONLY : 0;
    return broken;
}

// Checks and records a message. One that breaks a rule moves no data.
SHARED int admit(int kind, int bytes, int rows, int columns, SURFACE) {
    int agrees = base == FIRST(base) & width == FIRST(width) & height == FIRST(height)
               & pitch == FIRST(pitch) & x == FIRST(x) & y == FIRST(y);
    kind = FIRST(kind), bytes = FIRST(bytes), rows = FIRST(rows), columns = FIRST(columns);
    base = FIRST(base), width = FIRST(width), height = FIRST(height), pitch = FIRST(pitch);
    x = FIRST(x), y = FIRST(y);
    int broken = sub_group_reduce_add(agrees) != 16 || get_max_sub_group_size() != 16
        ? LANES : broken_rules(kind, bytes, rows, columns, base, width, height, pitch, x, y);
    if (broken || monitor->capacity) {
        uint slot = 0;
        if (LANE == sub_group_reduce_min(LANE))
            slot = broken ? atomic_or(&monitor->broken, broken) : atomic_inc(&monitor->traced);
        slot = sub_group_reduce_max(slot);
        if (slot < (broken ? 1 : monitor->capacity)) {
            global Message* m = broken ? &monitor->fault : (global Message*)monitor->trace + slot;
            m->group[0] = get_group_id(0), m->group[1] = get_group_id(1);
            m->group[2] = get_group_id(2), m->subgroup = get_sub_group_id();
            m->kind = kind, m->bytes = bytes, m->rows = rows, m->columns = columns;
            m->base = base, m->width = width, m->height = height, m->pitch = pitch;
            m->x = x, m->y = y, m->broken = broken;
        }
    }
    return !broken;
}

// After admit, all lanes agree; FIRST tells the vectorizer so.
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
        ROLLED for (int b = 0; b < blocks; b++)                                         \
            ROLLED for (int r = 0; r < rows; r++) data[b * rows + r] = E(T, r, 16 * b + LANE); \
    }
#define DEFINE_WRITE(T)                                                           \
    SHARED void write_##T(int kind, int rows, int blocks, SURFACE, private T* data) { \
        ADMIT(kind, T, 16);                                                       \
        ROLLED for (int r = 0; r < rows; r++)                                            \
            if (INSIDE(T, r, LANE)) AT(T, r, LANE) = data[r];                     \
    }
DEFINE_READ(ushort)
DEFINE_READ(uint)
DEFINE_WRITE(ushort)
DEFINE_WRITE(uint)

SHARED void transpose_uint(int kind, int rows, int blocks, SURFACE, private uint* data) {
    ADMIT(kind, uint, 8);
    ROLLED for (int c = 0; c < 8; c++) data[c] = E(uint, LANE, c);
}

#define f16_value(bits) ((float)as_half((ushort)(bits)))
#define bf16_value(bits) as_float((uint)(bits) << 16)

// Lane l holds column l of each of A, B and C. The wrapper fills up fewer than 8 rows. It passes
// A as 32-bit words: x86 has no 16-bit gather, and emulating them all made linking 4 times slower.
#define DEFINE_MAD(type)                                                              \
    SHARED float8 mad_##type(uint4 a, int8 b, float8 acc) {                           \
        float rows[8], sums[8];                                                       \
        UNROLLED for (int m = 0; m < 8; m++)                                          \
            rows[m] = type##_value(a[m / 2] >> m % 2 * 16), sums[m] = acc[m];         \
        int b0 = b.s0, b1 = b.s1, b2 = b.s2, b3 = b.s3, b4 = b.s4, b5 = b.s5, b6 = b.s6; \
        ROLLED for (int k = 0; k < 16; k += 2) {                                      \
            float low = type##_value(b0), high = type##_value((uint)b0 >> 16);        \
            b0 = b1, b1 = b2, b2 = b3, b3 = b4, b4 = b5, b5 = b6, b6 = b.s7;          \
            UNROLLED for (int m = 0; m < 8; m++)                                      \
                sums[m] += sub_group_broadcast(rows[m], k) * low                      \
                         + sub_group_broadcast(rows[m], k + 1) * high;                \
        }                                                                             \
        return vload8(0, sums);                                                       \
    }
DEFINE_MAD(f16)
DEFINE_MAD(bf16)

#ifdef KEPT_DESCRIPTORS
// A kept descriptor is an opaque pointer. Here it is a place in a ring, which is far longer than
// the workgroups that run at one time can fill.
typedef struct { ulong base; int width, height, pitch, x, y, columns, rows; } Descriptor;
global Descriptor descriptors[1 << 18];
global uint descriptor_count;
#define KEPT(pointer) (descriptors + (ulong)(pointer) % (1 << 18))

SHARED ulong keep(SURFACE, int columns, int rows) {
    uint place = sub_group_reduce_max(LANE ? 0 : atomic_inc(&descriptor_count));
    *KEPT(place) = (Descriptor){base, width, height, pitch, x, y, columns, rows};
    return place;
}

// A descriptor that was made for another shape counts as one of no width.
SHARED void prefetch_kept(ulong place, int bytes, int rows, int columns, int dx, int dy) {
    Descriptor d = *KEPT(place);
    int width = d.rows == rows & d.columns == columns ? d.width : 0;
    admit(PREFETCH, bytes, rows, columns, d.base, width, d.height, d.pitch, d.x + dx, d.y + dy);
}
#endif

// Block messages and DPAS in software, after Khronos' cl_intel_subgroup_2d_block_io 1.1 and
// cl_intel_subgroup_matrix_multiply_accumulate 1.1, with its tf32 companion. builtins.py adds a thin
// wrapper for each builtin that a kernel calls, and defines the names of the kinds and the rules.
// Nothing here is inlined, or linking would take time in proportion to the kernel's length.
// Linking is also quicker for each FIRST: the vectorizer emits scalar code for what it marks.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define SHARED static __attribute__((noinline))
#define ROLLED _Pragma("nounroll")
#define UNROLLED _Pragma("unroll")
#define SURFACE ulong base, int width, int height, int pitch, int x, int y
#define FIRST(value) sub_group_broadcast(value, 0)
#define LANE ((int)get_sub_group_local_id())

// Tells the vectorizer that all lanes agree on the surface.
#define UNIFORM base = FIRST(base), width = FIRST(width), height = FIRST(height), \
                pitch = FIRST(pitch), x = FIRST(x), y = FIRST(y)

// A message's shape is one integer, with a byte for each of these.
#define KIND(shape) ((shape) >> 24)
#define BYTES(shape) ((shape) >> 16 & 255)
#define ROWS(shape) ((shape) >> 8 & 255)
#define COLUMNS(shape) ((shape) & 255)

// These three mirror the records in monitor.py.
typedef struct { ulong start, end, writable; } Extent;
typedef struct {
    ulong base;
    int group[3], subgroup, shape, width, height, pitch, x, y, broken;
} Message;
typedef struct {
    ulong extents, extent_count, trace, capacity;
    uint traced, broken;
    Message fault;  // the first message to break a rule
} Monitor;

global Monitor* global monitor;

#ifdef MONITORED
// The host runs this kernel once after it loads a program, so that no binary holds an address.
kernel void xeschedule_attach(ulong address) { monitor = (global Monitor*)address; }
#endif

// The runtime's own get_group_id ignores the global offset. This one takes its place at link
// time, so that an offset picks any workgroup of an unchanged kernel. FIRST keeps the
// result uniform, and with it the kernel's loops.
size_t __attribute__((overloadable)) get_group_id(uint axis) {
    return FIRST(get_global_id(axis)) / get_local_size(axis);
}

// The rules that a message breaks. It is within bounds if the elements that it touches lie in
// the buffer that holds its base. The extents are sorted and do not overlap.
SHARED __attribute__((pure)) int broken_rules(int shape, SURFACE) {
    int bytes = BYTES(shape);
    int broken = (base % 64 ? BASE : 0)
               | (width < 64 | width > 1 << 24 | width & 3 ? WIDTH : 0)
               | (height < 1 | height > 1 << 24 ? HEIGHT : 0)
               | (pitch < width | pitch & 15 ? PITCH : 0)
               | (x * bytes & 3 ? COLUMN : 0);
    long left = (long)x * bytes, right = left + COLUMNS(shape) * bytes;
    long bottom = (long)y + ROWS(shape);
    right = right < width ? right : width;
    bottom = bottom < height ? bottom : height;
    if (broken || right <= 0 || right <= left || bottom <= 0 || bottom <= y) return broken;
    global Extent* extent = (global Extent*)monitor->extents;
    ROLLED for (ulong count = monitor->extent_count; count > 1; count -= count / 2)
        if (extent[count / 2].start <= base) extent += count / 2;
    if (base < extent->start || base + (bottom - 1) * pitch + right > extent->end) return BOUNDS;
    return KIND(shape) == WRITE && !extent->writable ? READ_ONLY : 0;
}

// Checks and records a message. Returns the height that cuts the surface off below the block, or
// 0 if a rule is broken, so that no data moves.
SHARED int admit(int shape, SURFACE) {
    int agrees = base == FIRST(base) & width == FIRST(width) & height == FIRST(height)
               & pitch == FIRST(pitch) & x == FIRST(x) & y == FIRST(y);
    UNIFORM, shape = FIRST(shape);
    int broken = FIRST(sub_group_reduce_add(agrees)) != 16 || get_max_sub_group_size() != 16
        ? LANES : broken_rules(shape, base, width, height, pitch, x, y);
    broken = FIRST(broken);
    if (broken || monitor->capacity) {
        int leads = LANE == sub_group_reduce_min(LANE);
        uint slot = leads ? atomic_inc(broken ? &monitor->broken : &monitor->traced) : 0;
        slot = FIRST(sub_group_reduce_max(slot));
        if (slot < (broken ? 1 : monitor->capacity)) {
            global Message* m = broken ? &monitor->fault : (global Message*)monitor->trace + slot;
            m->group[0] = get_group_id(0), m->group[1] = get_group_id(1);
            m->group[2] = get_group_id(2), m->subgroup = FIRST(get_sub_group_id());
            m->shape = shape, m->base = base, m->width = width, m->height = height;
            m->pitch = pitch, m->x = x, m->y = y, m->broken = broken;
        }
    }
    long bottom = (long)y + ROWS(shape);
    return broken || bottom < 0 ? 0 : bottom < height ? bottom : height;
}

#define INSIDE(T, r, c) ((uint)(y + (r)) < height & (uint)(x + (c)) < width / (uint)sizeof(T))
#define AT(T, r, c) ((global T*)(base + (long)(y + (r)) * pitch))[(long)x + (c)]
#define E(T, r, c) (INSIDE(T, r, c) ? AT(T, r, c) : (T)0)

// Each of these moves 8 values for each lane. They pass by value: the vectorizer turns a pointer
// to private memory into gathers at every call.
#define DEFINE_READ(name, T, value)                           \
    SHARED T##8 name(SURFACE) {                               \
        UNIFORM;                                              \
        T##8 data;                                            \
        UNROLLED for (int i = 0; i < 8; i++) data[i] = value; \
        return data;                                          \
    }
#define DEFINE_WRITE(name, T)                                 \
    SHARED void name(SURFACE, T##8 data) {                    \
        UNIFORM;                                              \
        UNROLLED for (int i = 0; i < 8; i++)                  \
            if (INSIDE(T, i, LANE)) AT(T, i, LANE) = data[i]; \
    }
DEFINE_READ(read_16, ushort, E(ushort, i, LANE))
DEFINE_READ(read_32, uint, E(uint, i, LANE))
DEFINE_READ(read_transform_16, uint, E(ushort, 2 * i, LANE) | (uint)E(ushort, 2 * i + 1, LANE) << 16)
DEFINE_READ(read_transform_8, uint, E(uchar, 4 * i, LANE) | E(uchar, 4 * i + 1, LANE) << 8
            | E(uchar, 4 * i + 2, LANE) << 16 | (uint)E(uchar, 4 * i + 3, LANE) << 24)
DEFINE_READ(read_narrow_32, uint, E(uint, 2 * i + LANE / 8, LANE % 8))
DEFINE_READ(read_transpose_32, uint, E(uint, LANE, i))
DEFINE_WRITE(write_16, ushort)
DEFINE_WRITE(write_32, uint)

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

// Here lane l holds columns 2l and 2l + 1 of A, and each word of B holds four rows. Sums wrap.
#define i8_value(bits) ((uint)(int)(char)(bits))
SHARED int8 mad_i8(uint4 a, int8 b, int8 acc) {
    uint rows[8], sums[8];
    UNROLLED for (int m = 0; m < 8; m++) rows[m] = a[m / 2] >> m % 2 * 16, sums[m] = acc[m];
    ROLLED for (int lane = 0; lane < 16; lane += 2) {
        int word = b.s0;
        b = b.s12345670;
        UNROLLED for (int m = 0; m < 8; m++) {
            uint low = sub_group_broadcast(rows[m], lane), high = sub_group_broadcast(rows[m], lane + 1);
            sums[m] += i8_value(low) * i8_value(word) + i8_value(low >> 8) * i8_value(word >> 8)
                     + i8_value(high) * i8_value(word >> 16) + i8_value(high >> 8) * i8_value(word >> 24);
        }
    }
    return as_int8(vload8(0, sums));
}

// Lanes 0 to 7 hold the even rows of A, and the others the odd ones. A factor keeps 19 bits.
#define tf32_value(x) (isnan(x) ? (x) : as_float(as_uint(x) & 0xFFFFE000))
SHARED float8 mad_tf32(float4 a, float8 b, float8 acc) {
    float rows[4], sums[8];
    UNROLLED for (int m = 0; m < 8; m++) rows[m / 2] = tf32_value(a[m / 2]), sums[m] = acc[m];
    ROLLED for (int k = 0; k < 8; k++) {
        float factor = tf32_value(b.s0);
        b = b.s12345670;
        UNROLLED for (int m = 0; m < 8; m++)
            sums[m] += sub_group_broadcast(rows[m / 2], m % 2 * 8 + k) * factor;
    }
    return vload8(0, sums);
}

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
    admit(PREFETCH << 24 | bytes << 16 | rows << 8 | columns,
          d.base, width, d.height, d.pitch, d.x + dx, d.y + dy);
}
#endif

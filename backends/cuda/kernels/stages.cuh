/* A ring of rows in shared memory, so that backward's next rows travel while it works on one.
 * A thread reads only what it fetched itself, and needs no barrier for that. */
#ifndef CUDA_STAGES_CUH
#define CUDA_STAGES_CUH

#include "elements.cuh"

/* One thread's part of one row of one operand. The quads of a warp's threads alternate, which
 * keeps them in different banks. Runs of 1 cannot be fetched, and are widened on their way in. */
template <class L> class Staged {
  public:
    DEVICE Staged(uint4 *start, rms_dtype source)
        : quads(start), dtype(L::dtype != RMS_DTYPE_NONE ? L::dtype : source) {
        if (L::run == 1) dtype = RMS_F32;
    }

    /* The operand that lies after this one. */
    DEVICE Staged then(rms_dtype next) const {
        return {quads + L::count * size_of(dtype) / 16 * WARP, next};
    }

    DEVICE void fill(Cursor source, Columns<L> columns) const {
        if constexpr (L::run == 1) {
            with_format(source.dtype, [&](auto format) {
                widen_runs<decltype(format)>(source.address, columns);
            });
        } else if (dtype == RMS_F32) {
            fetch_runs<L::run / 4>(source.address, columns);
        } else {
            fetch_runs<1>(source.address, columns);
        }
    }

    /* Link k of the thread's chains. */
    DEVICE void read(int k, float (&values)[8]) const {
        with_format(dtype, [&](auto format) {
            using Pack = Bits<decltype(format), 8>;
            Pack pack;
            for (int i = 0; i < Pack::bytes / 16; i++)
                pack.set_quad(i, quad(k * (Pack::bytes / 16) + i));
#pragma unroll
            for (int e = 0; e < 8; e++) values[e] = pack[e];
        });
    }

  private:
    uint4 *quads;
    rms_dtype dtype;

    DEVICE uint4 &quad(int index) const { return quads[ptrdiff_t{index} * WARP]; }

    template <class F> DEVICE void widen_runs(const char *address, Columns<L> columns) const {
#pragma unroll 1
        for (int first = 0; first < L::count; first += 8) {
            Bits<F, 1> bits[8];
#pragma unroll
            for (int e = 0; e < 8; e++)
                if (columns.has(first + e)) bits[e].read(address + (first + e) * L::step * F::size);
            const auto word = [&](int e) { return __float_as_uint(bits[e][0]); };
            quad(first / 4) = uint4{word(0), word(1), word(2), word(3)};
            quad(first / 4 + 1) = uint4{word(4), word(5), word(6), word(7)};
        }
    }

    template <int RunQuads> DEVICE void fetch_runs(const char *address, Columns<L> columns) const {
#pragma unroll
        for (int i = 0; i < L::runs * RunQuads; i++) {
            const int run = i / RunQuads;
            const int offset = 16 * (run * OCTET * RunQuads + i % RunQuads);
            fetch(&quad(i), address + offset, columns.has(run));
        }
    }
};

template <class L> struct Stage {
    Staged<L> x, dy, dsum;

    DEVICE Stage(const norm_job &job, int index)
        : x(start(job, index), job.x.dtype), dy(x.then(job.dy.dtype)),
          dsum(dy.then(job.dsum.dtype)) {}

    DEVICE void fill(const norm_job &job, uint32_t index, Columns<L> columns) const {
        const Row row(job, index, columns.first);
        x.fill(row.in(job.x), columns);
        dy.fill(row.in(job.dy), columns);
        if (job.dsum.data) dsum.fill(row.in(job.dsum), columns);
    }

    /* -0.0 without dsum, since an fma that adds it is exactly a product. */
    DEVICE void read_dsum(const norm_job &job, int k, float (&values)[8]) const {
#pragma unroll
        for (int e = 0; e < 8; e++) values[e] = -0.0F;
        if (job.dsum.data) dsum.read(k, values);
    }

    DEVICE static uint4 *start(const norm_job &job, int index) {
        const uint32_t thread = threadIdx.x;
        const uint32_t before = (thread / WARP * job.stages + index) * job.stage_bytes * WARP;
        return reinterpret_cast<uint4 *>(shared_memory() + job.table_bytes + before) +
               thread % WARP;
    }
};

/* Each stage is one group of fetches, and the instruction takes a constant. */
DEVICE void await_oldest_stage(int stages) {
    static_assert(MAX_STAGES == 4, "one case for each depth");
    switch (stages) {
    case 4: await_fetches<3>(); break;
    case 3: await_fetches<2>(); break;
    case 2: await_fetches<1>(); break;
    default: await_fetches<0>(); break;
    }
}

#endif
